"""Python's values and frames as Arrow."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from typing import Any, Protocol, runtime_checkable
from uuid import UUID

import pyarrow as pa

from ._errors import Error


@runtime_checkable
class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Tabular = ArrowStream | Sequence[Mapping[str, Any]]


@contextmanager
def _converting() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OverflowError, ValueError) as error:
        raise Error(f"the values cannot be made Arrow: {error}", "data") from error


def column(values: Sequence[object]) -> pa.Array:
    # PyArrow would make bytes of a UUID, and would cut a datetime to the date that came before it.
    has_times = any(isinstance(own, datetime) for own in values)

    def plain(value: object) -> object:
        if isinstance(value, UUID):
            return str(value)
        return datetime.combine(value, time()) if has_times and type(value) is date else value

    with _converting():
        # NaT is NULL, but a float's NaN is a value.
        return pa.array(map(plain, values), size=len(values), from_pandas=not any(isinstance(own, float) for own in values))


def _is_a(rows: object, library: str) -> bool:
    return library in sys.modules and isinstance(rows, sys.modules[library].DataFrame)


def is_blank(rows: Any) -> bool:
    """Whether this is a frame with neither rows nor columns, as one made of an empty list is."""
    return (isinstance(rows, pa.Table) or _is_a(rows, "pandas") or _is_a(rows, "polars")) and rows.shape == (0, 0)


def _of_pandas(frame: Any) -> pa.Table:
    """Left to itself, pandas exports an index unless it happens to be a range, and adds metadata that would outlive a query."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return pa.Table.from_pandas(frame.reset_index(levels) if levels else frame, preserve_index=False).replace_schema_metadata()


def _structs_deep(of: pa.DataType) -> int:
    return int(pa.types.is_struct(of)) + max((_structs_deep(of.field(at).type) for at in range(of.num_fields)), default=0)


def _mended(values: pa.Array) -> pa.Array:
    if getattr(values.type, "extension_name", None) == "arrow.uuid":
        return pa.array((own and str(own) for own in values.to_pylist()), pa.string())
    # Rust's Arrow cannot import a slice of a struct within a struct.
    return pa.concat_arrays([values]) if _structs_deep(values.type) > 1 else values


def stream(rows: Tabular) -> pa.RecordBatchReader:
    given: Any = rows
    with _converting():
        if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
            names = dict.fromkeys(name for row in rows for name in row)
            given = pa.table({name: column([row.get(name) for row in rows]) for name in names})
        elif _is_a(rows, "pandas"):
            given = _of_pandas(given)
        elif _is_a(rows, "polars"):
            # Its own stream gives a column of NULLs a buffer, which Rust's Arrow refuses.
            given = given.to_arrow()
        elif not isinstance(rows, ArrowStream):
            raise TypeError(
                f"rows are an Arrow stream such as a DataFrame, or a list of dictionaries, and not {type(rows).__name__}"
            )
        reader = pa.RecordBatchReader.from_stream(given)
    extensions = {own.name: getattr(own.type, "extension_name", None) for own in reader.schema}
    if periods := [name for name, extension in extensions.items() if extension == "pandas.period"]:
        raise Error(
            f"the column {periods[0]} holds periods, for which SQL has no type; convert it with .dt.to_timestamp()", "plan"
        )
    if "arrow.uuid" not in extensions.values() and all(_structs_deep(own.type) < 2 for own in reader.schema):
        return reader
    schema = pa.schema((own.name, pa.string() if extensions[own.name] == "arrow.uuid" else own.type) for own in reader.schema)
    return pa.RecordBatchReader.from_batches(schema, (pa.record_batch(list(map(_mended, own.columns)), schema) for own in reader))
