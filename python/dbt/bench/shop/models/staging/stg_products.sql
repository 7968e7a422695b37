select id as product_id, name as product, category, cost
from {{ source('raw', 'products') }}
