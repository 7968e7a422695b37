{# The cross-database macros whose default SQL does not fit. #}

{% macro millpond__dateadd(datepart, interval, from_date_or_timestamp) -%}
  {%- set start = from_date_or_timestamp | string | trim -%}
  {%- set step = '3 months' if datepart | lower == 'quarter' else '1 ' ~ datepart -%}
  ({{ 'timestamp ' if modules.re.fullmatch("'[^']*'", start) }}{{ start }} + interval '{{ step }}' * ({{ interval }}))
{%- endmacro %}

{% macro millpond__datediff(first_date, second_date, datepart) -%}
  {%- if datepart | lower == 'week' -%}
    {# dbt's weeks begin on Sunday, and date_trunc's on Monday. #}
    (date_diff('day', date_trunc('week', cast({{ first_date }} as date) + 1), date_trunc('week', cast({{ second_date }} as date) + 1)) / 7)
  {%- else -%}
    date_diff('{{ datepart }}', cast({{ first_date }} as timestamp), cast({{ second_date }} as timestamp))
  {%- endif -%}
{%- endmacro %}

{% macro millpond__date(year, month, day) -%}
  date '{{ modules.datetime.date(year, month, day).isoformat() }}'
{%- endmacro %}

{% macro millpond__safe_cast(field, type) -%}
  try_cast({{ field }} as {{ type }})
{%- endmacro %}

{% macro millpond__listagg(measure, delimiter_text, order_by_clause, limit_num) -%}
  {%- if limit_num -%}
    array_to_string((array_agg({{ measure }} {{ order_by_clause or '' }}) filter (where {{ measure }} is not null))[1:{{ limit_num }}], {{ delimiter_text }})
  {%- else -%}
    string_agg({{ measure }}, {{ delimiter_text }} {{ order_by_clause or '' }})
  {%- endif -%}
{%- endmacro %}
