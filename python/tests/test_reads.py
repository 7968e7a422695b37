"""Queries, their parameters and results, watches and reports."""

import pickle
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import millpond


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        2**62,
        1.5,
        "'; DROP TABLE t; --",
        b"\0",
        Decimal("1.10"),
        date(2024, 1, 2),
        datetime(2024, 1, 2, 3, tzinfo=UTC),
    ],
)
def test_a_parameter_is_a_value(value: object) -> None:
    assert millpond.open().query("SELECT $1 AS value", value).to_list() == [{"value": value}]


def test_lists_names_and_tables_are_bound(lake: millpond.Catchment) -> None:
    odd, key = 'a "b"', UUID(int=1)
    lake.execute(
        "CREATE TABLE shop.t (PRIMARY KEY (id, key)) AS SELECT *, $1 AS key FROM given",
        key,
        tables={"given": [{"id": 1, odd: 2}]},
    )
    query = "SELECT $1 FROM shop.t WHERE id IN ($2)"
    assert lake.query(query, millpond.Identifier(odd), [1, 5]).to_list() == [{odd: 2}]
    assert lake.query(query, millpond.Identifier(odd), []).to_list() == []
    assert lake.get("shop.t", 1, key) == lake.get("shop.t", (1, key)) == {"id": 1, odd: 2, "key": str(key)}
    assert lake.get("shop.t", 2, key) is None
    report = lake.execute("DELETE FROM shop.t RETURNING id")
    assert (report.affected, report.returned.to_pylist()) == (1, [{"id": 1}])
    assert len(lake.query("FROM shop.t", as_of={"shop": 1}).to_list()) == 1
    assert lake.query("FROM shop.t", as_of={"shop": datetime.now()}).to_list() == []


@pytest.mark.parametrize("size", [0, 20_000])
def test_each_library_reads_a_result(lake: millpond.Catchment, size: int) -> None:
    lake.execute("CREATE TABLE shop.t (PRIMARY KEY (n)) AS SELECT value AS n, 'a' || value AS text FROM range($1)", size)
    result = lake.query("FROM shop.t UNION ALL SELECT NULL, 'none' WHERE $1 ORDER BY n", size > 0)
    lake.execute("TRUNCATE shop.t")
    texts = [f"a{n}" for n in range(size)] + ["none"] * (size > 0)
    for table in [result.to_arrow(), pa.table(result), duckdb.sql("FROM result").to_arrow_table()]:
        assert table["text"].to_pylist() == texts
    for frame in [result.to_pandas(), result.to_polars(), pl.DataFrame(result)]:
        assert list(frame["text"]) == texts
    assert result.schema == result.to_arrow().schema


def test_a_result_streams() -> None:
    reader = pa.RecordBatchReader.from_stream(millpond.open().query("FROM range(1000000000000)"))
    assert len(reader.read_next_batch()) > 0


def test_an_error_has_a_kind(lake: millpond.Catchment, tmp_path: Path) -> None:
    lake.execute("CREATE TABLE shop.t AS SELECT 0 AS n")
    for sql, kind in [("SELEKT", "plan"), ("FROM shop.nothing", "missing"), ("SELECT 1 / n FROM shop.t", "data")]:
        with pytest.raises(millpond.Error) as raised:
            lake.query(sql).to_arrow()
        copy = pickle.loads(pickle.dumps(raised.value))
        assert (copy.kind, str(copy)) == (kind, str(raised.value))
    with pytest.raises(pa.ArrowException, match="zero"):
        pa.table(lake.query("SELECT 1 / n FROM shop.t"))
    with pytest.raises(millpond.Error, match="read-only"):
        millpond.open(tmp_path / "lake", read_only=True, memory_limit="1GiB").execute("DELETE FROM shop.t")


def test_a_watch_gives_each_change_and_resumes(lake: millpond.Catchment) -> None:
    lake.merge("shop.t", [{"id": 1, "n": 1}, {"id": 2, "n": 1}], pk="id")
    watch = lake.watch("shop.t", timeout=0.2)
    [first] = watch
    assert (first.is_full, len(first.upserts().to_list())) == (True, 2)
    lake.merge("shop.t", [{"id": 1, "n": 2}])
    for change in [next(watch), next(lake.watch("shop.t", first.position))]:
        assert (change.upserts().to_list(), change.deletes().to_list()) == ([{"id": 1, "n": 2}], [{"id": 2}])
        assert sorted(change.zset().to_arrow()["_duckstring_d"].to_pylist()) == [-1, -1, 1]


def test_reports_and_results_show_names_as_text(lake: millpond.Catchment) -> None:
    lake.execute("CREATE TABLE shop.t (PRIMARY KEY (id)) AS SELECT 1 AS id, '<b>' AS \"<i>\"")
    lake.execute('CREATE MATERIALIZED VIEW marts."<b> v" AS SELECT count(*) FROM shop.t')
    reports, html = lake.refresh("marts"), lake.query("FROM shop.t")._repr_html_()
    assert str(reports).startswith("marts: passed")
    assert "<td>&lt;b&gt; v</td><td>unchanged</td>" in reports._repr_html_()
    assert "<b>" not in html
    assert "&lt;i&gt;" in html
    assert "Aggregate" in lake.explain("marts.`<b> v`")
    assert "rows read" in lake.explain("marts.`<b> v`", analyze=True)
    assert lake.explain("FROM shop.t WHERE id = $1", 1)


def test_a_frame_that_is_given_lends_a_result_only_its_values() -> None:
    frame = pd.DataFrame({"id": [1, 2], "n": pd.array([1, 3], dtype="Int64")})
    query = "SELECT id, n / 2.0::DOUBLE AS n FROM given WHERE id IN ($1) AND $2::TIMESTAMP IS NULL"
    result = millpond.open().query(query, frame["id"][1:], pd.NaT, tables={"given": frame.set_index("id")})
    assert result.to_pandas().to_dict("list") == {"id": [2], "n": [1.5]}
    with pytest.raises(millpond.Error, match="two columns called id"):
        millpond.open().query("FROM given a, given b", tables={"given": frame}).to_list()
