fixed:
  type: millpond
prompts:
  root:
    hint: a folder, or the URL of a bucket
    default: lake
  schema:
    hint: the pond that dbt builds its models in
    default: main
  threads:
    type: int
    default: 4
