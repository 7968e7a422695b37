"""Rows going in, from each library and from files."""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import millpond

LIBRARIES: dict[str, Callable[[pa.Table], Any]] = {
    "pyarrow": lambda table: table,
    "reader": lambda table: table.to_reader(max_chunksize=2),
    "pandas": lambda table: table.to_pandas(),
    "polars": pl.from_arrow,
    "duckdb": duckdb.from_arrow,
    "list": lambda table: table.to_pylist(),
}
DAILY = "SELECT day, sum(units)::BIGINT AS units, count(*) AS lines FROM {} GROUP BY day"


def rows(lake: millpond.Catchment, table: str) -> list[tuple[Any, ...]]:
    return [tuple(row.values()) for row in lake.query(f"FROM {table} ORDER BY ALL").to_list()]


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_view_follows_upserts_from_each_library(lake: millpond.Catchment, library: str) -> None:
    def lines(ids: range, units: int) -> pa.Table:
        return pa.table({"id": ids, "day": [f"day {n % 3}" for n in ids], "units": [units] * len(ids)})

    lake.upsert("shop.line", LIBRARIES[library](lines(range(9), 1)), pk="id")
    lake.execute(f"CREATE MATERIALIZED VIEW marts.daily AS {DAILY.format('shop.line')}")
    [write] = lake.upsert("shop.line", LIBRARIES[library](lines(range(8, 11), 5))).writes
    assert (write.added, write.retracted) == (3, 1)
    assert [write.strategy for report in lake.refresh() for write in report.writes] == ["incremental"]
    whole = duckdb.from_arrow(pa.concat_tables([lines(range(8), 1), lines(range(8, 11), 5)]))
    assert rows(lake, "marts.daily") == sorted(whole.query("whole", DAILY.format("whole")).fetchall())


@pytest.mark.parametrize("library", LIBRARIES)
def test_values_come_back_as_they_went_in(lake: millpond.Catchment, library: str) -> None:
    row = {
        "id": 2**62,
        "text": "it's \0 \N{SNOWMAN}",
        "price": Decimal("1.25"),
        "day": date(2024, 2, 29),
        "at": datetime(2024, 1, 2, 3, 4, 5, 6),
        "instant": datetime(2024, 1, 2, tzinfo=UTC),
        "time": time(1, 2, 3),
        "bytes": b"\xff",
        "list": [1, 2],
        "struct": {"a": "b"},
        "yes": True,
    }
    lake.merge("shop.t", LIBRARIES[library](pa.Table.from_pylist([row])), pk="id")
    assert lake.get("shop.t", 2**62) == row
    assert lake.query("FROM shop.t").to_list() == [row]


def test_pandas_has_its_usual_oddities(lake: millpond.Catchment) -> None:
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "kind": pd.Categorical(["a", "b", None, "a"]), "x": [1.5, np.nan, 0, 0]})
    frame["at"] = pd.to_datetime(["2024-01-01"] * 4).as_unit("ns")
    lake.merge("shop.t", frame[frame.id != 3], pk="id")
    at = datetime(2024, 1, 1)
    assert rows(lake, "shop.t") == [(1, "a", 1.5, at), (2, "b", None, at), (4, "a", 0, at)]
    assert lake.upsert("shop.t", frame.set_index("id")).writes[0].added == 1
    lake.merge("shop.t", frame[:0])
    assert rows(lake, "shop.t") == []


def test_a_frame_that_is_changed_in_place_changes_no_table(lake: millpond.Catchment) -> None:
    units = np.zeros(5, dtype=np.int64)
    frame = pa.table({"id": range(5), "units": units})
    lake.upsert("shop.t", frame, pk="id")
    units[2] = 7
    assert lake.get("shop.t", 2) == {"id": 2, "units": 0}
    assert lake.upsert("shop.t", frame).writes[0].added == 1


def test_each_write_takes_its_options(lake: millpond.Catchment) -> None:
    events = [{"id": 1, "at": 2, "op": "put"}, {"id": 1, "at": 1, "op": "gone"}, {"id": 2, "at": 1, "op": "gone"}]
    lake.upsert("shop.latest", events, pk=["id"], latest_by="at", delete_when="op = 'gone'", retain_t=timedelta(days=2))
    assert rows(lake, "shop.latest") == [(1, 2, "put")]

    lake.merge("shop.part", [{"id": 1, "day": 1}, {"id": 2, "day": 2}], pk="id", partition_by="day", ensures="id > 0")
    lake.merge("shop.part", [{"id": 3, "day": 2, "note": "new"}], within="day = 2", add_columns=True)
    assert rows(lake, "shop.part") == [(1, 1, None), (3, 2, "new")]
    with pytest.raises(millpond.Error, match="id > 0") as raised:
        lake.upsert("shop.part", [{"id": 0, "day": 1, "note": None}])
    assert raised.value.kind == "data"

    for _ in range(2):
        lake.append("shop.log", [{"n": 1}])
        lake.overwrite("shop.whole", lake.query("FROM shop.log"))
    assert rows(lake, "shop.whole") == [(1,), (1,)]
    lake.apply_zset("shop.latest", [{"id": 1, "at": 2, "op": "put", "_duckstring_d": -1}])
    assert rows(lake, "shop.latest") == []


def test_a_mistake_in_a_write_names_its_cause(lake: millpond.Catchment) -> None:
    wrong: Any = lake
    with pytest.raises(TypeError, match="no option 'key'"):
        wrong.upsert("shop.t", [{"id": 1}], key="id")
    with pytest.raises(TypeError, match="not int"):
        wrong.upsert("shop.t", 5)
    with pytest.raises(millpond.Error, match="wrong value"):
        wrong.upsert("shop.t", [{"id": 1}], pk="id", retain_n="many")
    with pytest.raises(millpond.Error, match="with its pond"):
        lake.upsert("t", [{"id": 1}], pk="id")


def test_a_stream_that_fails_writes_nothing(lake: millpond.Catchment) -> None:
    def batches() -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"id": [2]})
        raise OSError("the line dropped")

    lake.merge("shop.t", [{"id": 1}], pk="id")
    with pytest.raises(millpond.Error, match="the line dropped"):
        lake.merge("shop.t", pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches()))
    assert rows(lake, "shop.t") == [(1,)]


def test_a_stream_too_large_to_keep_is_written_whole(lake: millpond.Catchment) -> None:
    batch = pa.record_batch({"text": ["x" * 2**16] * 100})
    lake.append("shop.t", pa.RecordBatchReader.from_batches(batch.schema, [batch] * 45))
    assert rows(lake, "(SELECT count(*) FROM shop.t)") == [(4500,)]


def test_files_are_read_as_people_save_them(lake: millpond.Catchment, tmp_path: Path) -> None:
    (tmp_path / "a.csv").write_text("id,zip,price\n1,a,2.5\n")
    (tmp_path / "b.csv").write_bytes("Prices\nID;Zip;Price\r\n2;\xe9;1,5\r\n3;NA;2\r\n".encode("cp1252"))
    lake.merge("shop.t", tmp_path / "a.csv", pk="id")
    odd = millpond.files(
        tmp_path / "b*.csv", encoding="cp1252", skip_rows=1, decimal_comma=True, null_text="NA", new_files_only=True
    )
    assert [lake.upsert("shop.t", odd).status for _ in range(2)] == ["published", "passed"]
    assert rows(lake, "shop.t") == [(1, "a", 2.5), (2, "\xe9", 1.5), (3, None, 2)]


def test_a_linked_table_is_followed_by_any_process(lake: millpond.Catchment, tmp_path: Path) -> None:
    write_deltalake(tmp_path / "line", pa.table({"id": [1, 2], "day": [1, 1], "units": [3, 4]}))
    lake.link("raw.line", tmp_path / "line", pk="id")
    lake.execute(f"CREATE MATERIALIZED VIEW marts.daily AS {DAILY.format('raw.line')}")
    DeltaTable(tmp_path / "line").update({"units": "10"}, predicate="id = 2")
    assert millpond.open(tmp_path / "lake").refresh()[0].writes[0].strategy == "incremental"
    assert rows(lake, "marts.daily") == [(1, 13, 2)]
    assert lake.rebuild("marts.daily").writes[-1].strategy == "comprehensive"
    assert rows(lake, "marts.daily") == [(1, 13, 2)]


KEY, NESTED = UUID("61616161-6161-6161-6161-616161616161"), [{"s": {"x": {"y": n}}} for n in range(4)]
PAIR = pd.DataFrame({"id": [1], "n": pd.array([2], dtype="Int64")})


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (pa.Table.from_pylist(NESTED).slice(2), NESTED[2:]),
        ([{"id": KEY}], [{"id": str(KEY)}]),
        (pa.table({"id": pa.array([KEY.bytes, None], pa.uuid())}), [{"id": str(KEY)}, {"id": None}]),
        ([{"at": date(2020, 1, 1)}, {"at": datetime(2020, 1, 1, 5)}], [{"at": datetime(2020, 1, 1, hour)} for hour in (0, 5)]),
        (PAIR.set_index("id", drop=False), [{"id": 1, "n": 2}]),
        (PAIR.set_index("id", append=True), [{"id": 1, "n": 2}]),
    ],
)
def test_awkward_rows_are_stored_as_they_are_meant(lake: millpond.Catchment, given: Any, stored: Any) -> None:
    lake.merge("shop.t", given, keyless=True)
    assert lake.query("FROM shop.t ORDER BY 1").to_list() == stored


@pytest.mark.parametrize(
    "given",
    [
        pd.DataFrame({"month": pd.period_range("2020-01", periods=1, freq="M")}),
        [{"n": 1}, {"n": "a"}],
        [{"n": 2**70}],
        pl.Series([1]),
    ],
)
def test_rows_that_cannot_be_stored_are_refused(lake: millpond.Catchment, given: Any) -> None:
    with pytest.raises(millpond.Error, match=r"Arrow|periods"):
        lake.append("shop.t", given)


def test_a_column_of_none_has_the_type_that_is_stored(lake: millpond.Catchment) -> None:
    lake.merge("shop.t", PAIR, pk="id")
    lake.upsert("shop.t", pl.DataFrame([{"id": 1, "n": None}]))
    assert rows(lake, "shop.t") == [(1, None)]


def test_an_empty_list_is_no_rows(lake: millpond.Catchment) -> None:
    lake.merge("shop.t", PAIR, pk="id")
    assert [write("shop.t", []).status for write in (lake.upsert, lake.apply_zset)] == ["passed", "passed"]
    with lake.transaction("shop") as run:
        assert run.merge("t", []).retracted == 1


@pytest.mark.parametrize(
    "blank", [pd.DataFrame([]), pl.DataFrame([]), pa.Table.from_pylist([])], ids=["pandas", "polars", "pyarrow"]
)
def test_a_blank_frame_adds_nothing_and_empties_nothing(lake: millpond.Catchment, blank: Any) -> None:
    lake.merge("shop.t", PAIR, pk="id")
    lake.append("shop.log", PAIR)
    before = rows(lake, "shop.t")
    lake.upsert("shop.t", blank)
    lake.apply_zset("shop.t", blank)
    lake.append("shop.log", blank)
    for write in (lake.merge, lake.overwrite):
        with pytest.raises(millpond.Error, match="at least one column"):
            write("shop.t", blank)
    assert rows(lake, "shop.t") == rows(lake, "shop.log") == before != []
