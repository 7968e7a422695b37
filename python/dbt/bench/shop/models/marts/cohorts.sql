select
    cast({{ dbt.date_trunc('month', 'c.signed_up') }} as date) as cohort,
    cast({{ dbt.date_trunc('month', 'o.order_date') }} as date) as month,
    count(distinct o.customer_id) as active_customers
from {{ ref('stg_orders') }} o
join {{ ref('stg_customers') }} c on c.customer_id = o.customer_id
group by 1, 2
