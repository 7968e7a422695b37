{# What snapshots, tests and packages ask of an adapter. #}

{# There are no temporary tables. dbt drops such a one when it is done, and the next run replaces any that a failure has left. #}
{% macro millpond__create_table_as(temporary, relation, sql) -%}
create or replace table {{ relation.render() }} as
{{ sql }}
{%- endmacro %}

{% macro millpond__create_view_as(relation, sql) -%}
  {{ millpond_view_as(relation, sql, False) }}
{%- endmacro %}

{% macro millpond__get_create_materialized_view_as_sql(relation, sql) -%}
  {{ millpond_view_as(relation, sql, True) }}
{%- endmacro %}

{% macro millpond__drop_relation(relation) %}
  {% do adapter.drop_relation(relation) %}
{% endmacro %}

{% macro millpond__drop_schema(relation) %}
  {% do adapter.drop_schema(relation) %}
{% endmacro %}

{% macro millpond__post_snapshot(staging_relation) %}
  {% do adapter.drop_relation(staging_relation) %}
{% endmacro %}

{% macro millpond__get_columns_in_relation(relation) %}
  {{ return(adapter.get_columns_in_relation(relation)) }}
{% endmacro %}

{% macro millpond__alter_column_type(relation, column_name, new_column_type) %}
  {% do run_query('alter table ' ~ relation.render() ~ ' alter column ' ~ adapter.quote(column_name) ~ ' type ' ~ new_column_type) %}
{% endmacro %}

{# Descriptions stay in dbt's own docs. #}
{% macro millpond__persist_docs(relation, model, for_relation, for_columns) %}{% endmacro %}

{% macro millpond__apply_grants(relation, grant_config, should_revoke=True) %}
  {% if grant_config %}
    {% do exceptions.warn('Millpond has no users, so the grants on ' ~ relation ~ ' do nothing; whoever can read its root can read it') %}
  {% endif %}
{% endmacro %}

{% macro millpond__current_timestamp() -%} now() {%- endmacro %}

{% macro millpond__snapshot_get_time() -%} cast(now() as timestamp) {%- endmacro %}

{% macro millpond__snapshot_string_as_time(timestamp) -%} cast('{{ timestamp }}' as timestamp) {%- endmacro %}

{% macro millpond__current_timestamp_in_utc_backcompat() -%} (current_timestamp at time zone 'utc')::timestamp {%- endmacro %}
