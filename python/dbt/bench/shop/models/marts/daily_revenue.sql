select order_date, count(*) as orders, sum(revenue) as revenue, sum(margin) as margin
from {{ ref('orders') }}
group by order_date
