select order_date, sum(revenue) over (partition by year(order_date) order by order_date) as revenue_to_date
from {{ ref('daily_revenue') }}
