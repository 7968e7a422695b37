select s.category, p.product, s.revenue, rank() over (partition by s.category order by s.revenue desc) as place
from {{ ref('product_sales') }} s
join {{ ref('stg_products') }} p on p.product_id = s.product_id
qualify place <= 10
