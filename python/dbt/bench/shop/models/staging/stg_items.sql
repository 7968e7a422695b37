select id as item_id, order_id, product_id, quantity, quantity * price as revenue
from {{ source('raw', 'items') }}
