select order_id, customer_id, order_date, revenue - paid as owed
from {{ ref('orders') }}
where revenue > paid
