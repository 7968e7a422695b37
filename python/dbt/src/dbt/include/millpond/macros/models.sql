{# Every model is a stored query. Replacing one with the same query is only a refresh, which reads the changes to its inputs. #}

{% macro millpond_model(is_maintained) %}
  {% set existing = load_cached_relation(this) %}
  {% set target = this.incorporate(type='table' if is_maintained else 'view', is_maintained=is_maintained) %}
  {% set is_plain_table = existing is not none and existing.is_table and not existing.is_maintained %}
  {% set starts_afresh = is_plain_table or (existing is not none and existing.is_maintained and should_full_refresh()) %}

  {{ run_hooks(pre_hooks, inside_transaction=False) }}
  {{ run_hooks(pre_hooks, inside_transaction=True) }}
  {% if config.get('sql_header') %}{% do run_query(config.get('sql_header')) %}{% endif %}

  {% set query = sql %}
  {% if config.get('contract').enforced %}
    {% do get_assert_columns_equivalent(sql) %}
    {% do adapter.render_raw_columns_constraints(model['columns']) %}
    {% do adapter.render_raw_model_constraints(model['constraints']) %}
    {% set query = get_select_subquery(sql) %}
  {% endif %}
  {% set statement = millpond_view_as(target, query, is_maintained) %}
  {% do write(statement) %}
  {% do store_result('main', adapter.store_view(target, statement, starts_afresh)) %}

  {{ return(millpond_finish(target, existing)) }}
{% endmacro %}

{# The last steps of a model or a seed. dbt's cache forgets what was there, since that may have been of another kind. #}
{% macro millpond_finish(target, existing) %}
  {% do apply_grants(target, config.get('grants'), should_revoke=False) %}
  {{ run_hooks(post_hooks, inside_transaction=True) }}
  {{ run_hooks(post_hooks, inside_transaction=False) }}
  {% do adapter.cache_dropped(existing) if existing is not none %}
  {{ return({'relations': [target]}) }}
{% endmacro %}

{% macro millpond_view_as(relation, sql, is_maintained) -%}
create or replace {{ 'materialized ' if is_maintained }}view {{ relation.render() }} as
{{ sql }}
{%- endmacro %}

{% materialization view, adapter='millpond' %}
  {{ return(millpond_model(False)) }}
{% endmaterialization %}

{% materialization table, adapter='millpond' %}
  {{ return(millpond_model(True)) }}
{% endmaterialization %}

{% materialization materialized_view, adapter='millpond' %}
  {{ return(millpond_model(True)) }}
{% endmaterialization %}

{% materialization incremental, adapter='millpond' %}
  {% set strategy = config.get('incremental_strategy') %}
  {% if strategy == 'microbatch' %}
    {# dbt would hand over the query of one batch at a time, and the last would become the whole model. #}
    {% do exceptions.raise_compiler_error("Millpond maintains a model's whole query, so it has no batches; remove incremental_strategy from " ~ model.name) %}
  {% elif strategy and strategy not in adapter.valid_incremental_strategies() %}
    {# A strategy of the project's own is not run, but a misspelt one is still an error. #}
    {% do adapter.get_incremental_strategy_macro(context, strategy) %}
  {% endif %}
  {{ return(millpond_model(True)) }}
{% endmaterialization %}

{# A model's full query is what is kept exact. #}
{% macro is_incremental() %}
  {{ return(False) }}
{% endmacro %}
