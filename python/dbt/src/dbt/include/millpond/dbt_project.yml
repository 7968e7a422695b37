name: dbt_millpond
config-version: 2
macro-paths: ["macros"]
