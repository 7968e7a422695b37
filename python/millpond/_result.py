"""The rows of a query."""

from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from . import _html, _native
from ._errors import Error

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_ROWS_SHOWN = 10


class Result:
    """A query's rows, as of when it was planned. It runs each time that they are read.

    It is an Arrow stream, so DuckDB, Polars and PyArrow can read it a batch at a time.
    """

    def __init__(self, frame: _native.Frame) -> None:
        self._frame = frame

    @property
    def schema(self) -> pa.Schema:
        """Its columns. This does not run the query."""
        return self._frame.schema()

    def to_arrow(self, limit: int | None = None) -> pa.Table:
        """All its rows, or the first `limit`."""
        return self._frame.collect(limit)

    def to_pandas(self, **options: Any) -> "pd.DataFrame":
        """All its rows. The options are those of PyArrow's `Table.to_pandas`."""
        return self.to_arrow().to_pandas(**options)

    def to_polars(self) -> "pl.DataFrame":
        """All its rows."""
        import polars as pl

        return cast(pl.DataFrame, pl.from_arrow(self.to_arrow()))

    def to_list(self) -> list[dict[str, Any]]:
        """All its rows, each as a dictionary."""
        names = self.schema.names
        if repeated := [name for name in names if names.count(name) > 1]:
            raise Error(f"the query has two columns called {repeated[0]}, and a dictionary can hold only one; rename one", "plan")
        return list(self.to_arrow().to_pylist())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.reader().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<millpond.Result: {', '.join(f'{own.name} {own.type}' for own in self.schema)}>"

    def _repr_html_(self) -> str:
        rows = self.to_arrow(_ROWS_SHOWN + 1)
        caption = f"the first {_ROWS_SHOWN} rows" if len(rows) > _ROWS_SHOWN else ""
        return _html.table(caption, rows.column_names, zip(*(own[:_ROWS_SHOWN].to_pylist() for own in rows.columns), strict=True))
