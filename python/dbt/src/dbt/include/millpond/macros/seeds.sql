{% materialization seed, adapter='millpond' %}
  {% set existing = load_cached_relation(this) %}
  {% set target = this.incorporate(type='table') %}
  {% set rows = load_agate_table() %}
  {% do store_result('agate_table', response='OK', agate_table=rows) %}

  {{ run_hooks(pre_hooks, inside_transaction=False) }}
  {{ run_hooks(pre_hooks, inside_transaction=True) }}

  {% set starts_afresh = should_full_refresh() or (existing is not none and (existing.is_view or existing.is_maintained)) %}
  {% do store_result('main', adapter.store_seed(target, rows, config.get('column_types') or {}, starts_afresh)) %}

  {{ return(millpond_finish(target, existing)) }}
{% endmaterialization %}
