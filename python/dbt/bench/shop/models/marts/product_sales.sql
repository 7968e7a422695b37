select product_id, category, count(*) as lines, sum(quantity) as units, sum(revenue) as revenue, sum(margin) as margin
from {{ ref('order_lines') }}
group by product_id, category
