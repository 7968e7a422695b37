with history as (
    select customer_id, min(order_date) as first_order, max(order_date) as last_order, count(*) as orders, sum(revenue) as lifetime_value
    from {{ ref('orders') }}
    group by customer_id
)
select c.*, h.first_order, h.last_order, coalesce(h.orders, 0) as orders, h.lifetime_value
from {{ ref('stg_customers') }} c
left join history h on h.customer_id = c.customer_id
