select category, cast({{ dbt.date_trunc('month', 'order_date') }} as date) as month, sum(quantity) as units, sum(revenue) as revenue
from {{ ref('order_lines') }}
group by 1, 2
