select order_id,
    {% for method in ['card', 'transfer', 'voucher'] -%}
    sum(case when method = '{{ method }}' then amount else 0 end) as by_{{ method }},
    {% endfor -%}
    sum(amount) as paid
from {{ ref('stg_payments') }}
group by order_id
