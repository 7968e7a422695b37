select i.item_id, i.order_id, o.order_date, o.customer_id, p.product_id, p.category, i.quantity, i.revenue,
    i.revenue - i.quantity * p.cost as margin
from {{ ref('stg_items') }} i
join {{ ref('stg_orders') }} o on o.order_id = i.order_id
join {{ ref('stg_products') }} p on p.product_id = i.product_id
where o.status <> 'cancelled'
