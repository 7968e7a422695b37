select p.method, cast({{ dbt.date_trunc('month', 'o.order_date') }} as date) as month, count(*) as payments, sum(p.amount) as amount
from {{ ref('stg_payments') }} p
join {{ ref('stg_orders') }} o on o.order_id = p.order_id
group by 1, 2
