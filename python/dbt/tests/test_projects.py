"""Projects as a user runs them. Each model is compared with DuckDB's answer, or with values worked out by hand."""

import json
import re
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pytest
from dbt.cli.main import dbtRunner
from deltalake import DeltaTable, write_deltalake

import millpond

ORDERS = "id,customer,amount\n1,ann,10\n2,ann,20\n3,bob,5\n"


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        profile = {"type": "millpond", "root": str(folder / "lake"), "schema": "shop", "threads": 4}
        self.write("profiles.yml", json.dumps({"shop": {"target": "dev", "outputs": {"dev": profile}}}))
        self.write("dbt_project.yml", "{name: shop, profile: shop, models: {+materialized: table}}")
        self.write("seeds/raw_orders.csv", ORDERS)
        self.model("orders", "{{ config(materialized='view') }} select * from {{ ref('raw_orders') }}")
        self.model("totals", "select customer, sum(amount) as total from {{ ref('orders') }} group by 1")
        self.model("best", "select max(total) as most from {{ ref('totals') }}")

    def write(self, path: str, text: str) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def model(self, name: str, sql: str) -> None:
        self.write(f"models/{name}.sql", sql)

    def invoke(self, *arguments: str) -> Any:
        return dbtRunner().invoke([*arguments, "--project-dir", str(self.folder), "--profiles-dir", str(self.folder)])

    def run(self, *arguments: str, succeeds: bool = True) -> dict[str, str]:
        """Each node's line in the log."""
        outcome = self.invoke(*arguments)
        assert outcome.exception is None
        lines = {own.node.name: own.message for own in outcome.result}
        assert outcome.success == succeeds, lines
        return lines

    def rows(self, table: str) -> list[tuple[Any, ...]]:
        rows = millpond.open(self.folder / "lake").query(f"from {table} order by all").to_list()
        return [tuple(row.values()) for row in rows]


@pytest.fixture
def project(tmp_path: Path) -> Project:
    return Project(tmp_path)


def test_a_second_run_reads_only_what_changed(project: Project) -> None:
    first = project.run("build")
    assert (first["raw_orders"], first["totals"]) == ("MERGE +3 -0", "recomputed (first_run) +2 -0")
    assert project.run("build") == {"raw_orders": "unchanged", "orders": "view", "totals": "unchanged", "best": "unchanged"}

    project.write("seeds/raw_orders.csv", ORDERS.replace("bob,5", "bob,50"))
    lines = project.run("build")
    assert (lines["raw_orders"], lines["totals"], lines["best"]) == ("MERGE +1 -1", "incremental +1 -1", "incremental +1 -1")
    assert (project.rows("shop.totals"), project.rows("shop.best")) == ([("ann", 30), ("bob", 50)], [(50,)])

    lines = project.run("run", "--full-refresh")
    assert lines["totals"].startswith("recomputed")
    assert lines["best"].startswith("recomputed")
    assert project.rows("shop.best") == [(50,)]


@pytest.mark.parametrize(
    ("columns", "most"),
    [
        ("sum(amount * 2) as total", 60),
        ("sum(amount) as total, count(*) as orders", 30),
        ("count(*) as n, sum(amount) + 1 as total", 31),
    ],
)
def test_an_edited_model_recomputes_alone(project: Project, columns: str, most: int) -> None:
    project.run("build")
    project.model("totals", f"select customer, {columns} from {{{{ ref('orders') }}}} group by 1")
    lines = project.run("run")
    assert lines["totals"].startswith("recomputed (definition_changed)")
    assert lines["best"].startswith(("incremental", "unchanged"))
    assert project.rows("shop.best") == [(most,)]


def test_a_comment_or_a_new_column_upstream_recomputes_nothing(project: Project) -> None:
    project.run("build")
    project.model(
        "totals", "-- Per customer; all time.\nSELECT customer, sum(amount) AS total\nFROM {{ ref('orders') }} GROUP BY 1 -- end"
    )
    assert project.run("run")["totals"] == "unchanged"
    project.model("totals", "select customer, sum(amount) as total, 'a;b' as note from {{ ref('orders') }} group by 1;")
    assert project.run("run")["best"] == "incremental"


def test_a_column_is_renamed_across_models(project: Project) -> None:
    project.run("build")
    project.model("orders", "{{ config(materialized='view') }} select customer, amount as cents from {{ ref('raw_orders') }}")
    project.model("totals", "select customer, sum(cents) as cents from {{ ref('orders') }} group by 1")
    assert "total" in project.run("run", succeeds=False)["best"]
    assert project.rows("shop.best") == [(30,)]
    project.model("best", "select min(cents) as least from {{ ref('totals') }}")
    project.run("run")
    assert project.rows("shop.best") == [(5,)]


def test_an_incremental_model_takes_in_late_rows(project: Project) -> None:
    project.model(
        "kept",
        """{{ config(materialized='incremental', unique_key='id', incremental_strategy='delete+insert') }}
        select * from {{ ref('orders') }}
        {% if is_incremental() or dbt.is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}""",
    )
    project.run("build")
    project.write("seeds/raw_orders.csv", "id,customer,amount\n0,late,1\n2,ann,20\n3,bob,5\n")
    assert project.run("build")["kept"] == "incremental +1 -1"
    assert project.rows("shop.kept") == [(0, "late", 1), (2, "ann", 20), (3, "bob", 5)]


def test_a_microbatch_model_is_refused(project: Project) -> None:
    batches = "incremental_strategy='microbatch', event_time='day', batch_size='year', begin='2025-01-01', unique_key='day'"
    project.model("kept", f"{{{{ config(materialized='incremental', {batches}) }}}} select date '2025-01-01' as day")
    project.run("run", "--select", "kept", succeeds=False)
    assert "remove incremental_strategy" in (project.folder / "logs/dbt.log").read_text()


def test_a_name_passes_between_a_seed_and_each_kind_of_model(project: Project) -> None:
    project.write("seeds/thing.csv", "n\n1\n")
    project.model("reader", "select n + 1 as n from {{ ref('thing') }}")
    project.run("build")
    (project.folder / "seeds/thing.csv").unlink()
    project.model("thing", "select amount / 0 as n from {{ ref('orders') }}")
    project.run("build", succeeds=False)
    assert project.rows("shop.thing") == [(1,)]
    for n, kind in enumerate(["table", "view", "materialized_view", "ephemeral", "incremental"]):
        project.model("thing", f"{{{{ config(materialized='{kind}') }}}} select {n} as n")
        project.run("run")
        assert project.rows("shop.reader") == [(n + 1,)]
    (project.folder / "models/thing.sql").unlink()
    project.write("seeds/thing.csv", "n\n8\n")
    project.run("build")
    assert project.rows("shop.reader") == [(9,)]


def test_a_seed_keeps_its_values_and_follows_its_columns(project: Project) -> None:
    project.write("seeds/seeds.yml", "seeds: [{name: odd, config: {column_types: {zip: text, price: 'decimal(9, 2)'}}}]")
    header, row = (
        "zip,price,big,Odd Name,day,at,yes,none\n",
        '007,1.10,9007199254740993,"it\'s; ""x""",2024-01-02,2024-01-02 03:04:05,true,\n',
    )
    project.write("seeds/odd.csv", header + row + row)
    project.run("seed")
    values = ("007", Decimal("1.10"), 9007199254740993, 'it\'s; "x"', date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5), True, None)
    assert project.rows("shop.odd") == [values, values]
    project.write("seeds/odd.csv", header + row)
    assert project.run("seed")["odd"] == "MERGE +0 -1"
    project.write("seeds/odd.csv", "zip,price,more\n1,2,0.5\n")
    project.run("seed")
    assert project.rows("shop.odd") == [("1", Decimal(2), 0.5)]
    project.write("seeds/odd.csv", "zip,price,more\n1,dear,0.5\n")
    assert "dear" in project.run("seed", "--full-refresh", succeeds=False)["odd"]
    assert project.rows("shop.odd") == [("1", Decimal(2), 0.5)]
    project.write("seeds/odd.csv", "zip,price\n")
    project.run("seed")
    assert project.rows("shop.odd") == []


def test_a_source_can_be_an_outside_delta_table(project: Project) -> None:
    clicks = project.folder / "raw" / "clicks"
    write_deltalake(clicks, pa.table({"id": range(1000), "page": [n % 7 for n in range(1000)], "at": [datetime.now()] * 1000}))
    fresh = {"loaded_at_field": "at", "freshness": {"error_after": {"count": 2, "period": "day"}}}
    tables = [
        {"name": "clicks", "config": {"meta": {"pk": "id"}, **fresh}, "columns": [{"name": "id", "data_tests": ["unique"]}]},
        {"name": "absent"},
    ]
    source = {"name": "web", "config": {"meta": {"delta": str(project.folder / "raw" / "{identifier}")}}, "tables": tables}
    project.write("models/sources.yml", json.dumps({"sources": [source]}))
    sql = "select page, count(*) as clicks from {} group by 1"
    project.model("pages", sql.format("{{ source('web', 'clicks') }}"))
    assert project.invoke("parse").success
    assert not (project.folder / "lake").exists()
    project.run("build")

    DeltaTable(clicks).delete("id < 3")
    write_deltalake(clicks, pa.table({"id": [1000], "page": [99], "at": [datetime.now()]}), mode="append")
    assert project.run("run")["pages"] == "incremental +4 -3"
    now = duckdb.from_arrow(DeltaTable(clicks).to_pyarrow_table())
    assert project.rows("shop.pages") == sorted(now.query("now", sql.format("now")).fetchall())
    assert project.invoke("source", "freshness").success
    assert list(project.invoke("docs", "generate").result.sources) == ["source.shop.web.clicks"]

    project.model("lacking", "from {{ source('web', 'absent') }}")
    assert "there is no Delta table at" in project.run("run", succeeds=False)["lacking"]


def test_snapshots_tests_contracts_and_hooks(project: Project) -> None:
    config = {"unique_key": "id", "strategy": "check", "check_cols": "all", "hard_deletes": "new_record", "schema": "past"}
    project.write(
        "snapshots/past.yml", json.dumps({"snapshots": [{"name": "history", "relation": "ref('orders')", "config": config}]})
    )
    project.model(
        "current", "select id, amount from {{ ref('history') }} where dbt_valid_to is null and dbt_is_deleted = 'False'"
    )
    hook = """create table if not exists audit.runs (rows bigint);
        insert into audit.runs select count(*) from {{ this }}; analyze {{ this }}"""
    columns = [
        {"name": "total", "data_type": "bigint"},
        {"name": "customer", "data_type": "text", "data_tests": ["unique", "not_null"]},
    ]
    settings = {"contract": {"enforced": True}, "post_hook": hook, "persist_docs": {"relation": True}}
    given = [{"input": "ref('orders')", "rows": [{"customer": "a", "amount": 1}, {"customer": "a", "amount": 2}]}]
    unit = {"name": "sums", "model": "totals", "given": given, "expect": {"rows": [{"customer": "a", "total": 3}]}}
    models = [{"name": "totals", "description": "Sums", "config": settings, "columns": columns}]
    project.write("models/models.yml", json.dumps({"models": models, "unit_tests": [unit]}))
    project.run("build", "--store-failures")

    project.write("seeds/raw_orders.csv", "id,customer,amount\n1,ann,11\n2,ann,20\n")
    assert project.run("build", "--store-failures")["current"] == "incremental +1 -2"
    assert (project.rows("shop.current"), len(project.rows("shop_past.history"))) == ([(1, 11), (2, 20)], 5)
    assert (project.rows("shop.totals"), project.rows("audit.runs")) == ([(31, "ann")], [(1,), (2,)])
    assert not [name for _, _, name, _ in project.rows("information_schema.tables") if "tmp" in name]

    project.model("totals", "select customer, avg(amount) as total from {{ ref('orders') }} group by 1")
    assert "data type mismatch" in project.run("run", succeeds=False)["totals"]


def test_a_model_that_cannot_be_maintained_says_why(project: Project) -> None:
    project.model("dice", "select id, random() as roll from {{ ref('orders') }}")
    project.run("build")
    assert project.run("run")["dice"].startswith("recomputed (not_incremental: ")
    assert project.invoke("show", "--select", "totals").success
    project.run("run", "--empty")
    assert project.rows("shop.totals") == []
    project.run("run")
    assert project.rows("shop.totals") == [("ann", 30), ("bob", 5)]


def test_the_manuals_external_source(project: Project, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(project.folder)
    page = (Path(__file__).parents[3] / "docs/reference/dbt.md").read_text()
    [sources] = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    project.write("models/sources.yml", sources)
    write_deltalake("raw/clicks", pa.table({"id": [1, 2]}))
    project.model("clicks", "select count(*) as clicks from {{ source('web', 'clicks') }}")
    project.run("build")
    assert (project.rows("shop.clicks"), project.rows("web.clicks")) == ([(2,)], [(1,), (2,)])


def test_sql_is_cut_only_at_its_own_semicolons(project: Project) -> None:
    project.model("odd", "select id, '\\' slash, 'a; b' go -- don't keep 2;\nfrom {{ ref('orders') }} where id = 1")
    project.run("build")
    assert project.rows("shop.odd") == [(1, "\\", "a; b")]
    project.model("odd", "select id from {{ ref('orders') }}; where id = 1")
    assert "one query" in project.run("run", succeeds=False)["odd"]
    project.model("odd", "{{ config(pre_hook='begin; delete from shop.raw_orders; rollback') }} select 1")
    assert "none of it was run" in project.run("run", succeeds=False)["odd"]
    assert (len(project.rows("shop.odd")), len(project.rows("shop.raw_orders"))) == (1, 3)


def test_names_in_any_case_and_with_a_database(project: Project) -> None:
    project.write("dbt_project.yml", "{name: shop, profile: shop, quoting: {identifier: false}, models: {+materialized: table}}")
    sql = """select count(*) as n, null as note -- {{ ref('orders') }}
        from {{ target.database }}.{{ target.schema }}.orders"""
    project.model("Mixed", sql)
    project.write("tests/ponds.sql", "from {{ ref('best').information_schema('schemata') }} where schema_name <> 'shop'")
    project.run("build")
    millpond.open(project.folder / "lake").execute("alter table shop.raw_orders add primary key (id)")
    project.write("seeds/raw_orders.csv", ORDERS + "4,cy,1\n")
    assert project.run("build")["raw_orders"] == "MERGE +1 -0"
    assert project.rows("shop.mixed") == [(4, None)]
