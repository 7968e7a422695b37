select o.*, t.lines, t.revenue, t.margin, p.by_card, p.by_transfer, p.by_voucher, coalesce(p.paid, 0) as paid
from {{ ref('stg_orders') }} o
left join {{ ref('order_totals') }} t on t.order_id = o.order_id
left join {{ ref('order_payments') }} p on p.order_id = o.order_id
