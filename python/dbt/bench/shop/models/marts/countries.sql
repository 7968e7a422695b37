select country, count(*) as customers, sum(orders) as orders, sum(lifetime_value) as revenue
from {{ ref('customers') }}
group by country
