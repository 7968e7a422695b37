select order_id, count(*) as lines, sum(revenue) as revenue, sum(margin) as margin
from {{ ref('order_lines') }}
group by order_id
