select order_id, customer_id, order_date,
    row_number() over (partition by customer_id order by order_id) as nth_order,
    lag(order_date) over (partition by customer_id order by order_id) as previous_date
from {{ ref('stg_orders') }}
