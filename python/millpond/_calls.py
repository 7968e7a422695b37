"""The calls that a catchment and a transaction both take."""

import os
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Generic, TypeVar, Unpack

from . import _arrow, _native, _options, _sql
from ._errors import WriteWarning
from ._options import Names, Path, Rows, WriteOptions
from ._reports import Report, Told, WriteReport
from ._result import Result

Done = TypeVar("Done", Report, WriteReport)


class Calls(ABC, Generic[Done]):
    _session: _native.Session

    @abstractmethod
    def _writer(self) -> _native.Session: ...

    @abstractmethod
    def _report(self, told: Told) -> Done: ...

    def _qualified(self, name: str) -> str:
        """A table's name with its pond, which a transaction supplies if the name is bare."""
        return name

    def _names(self, name: str) -> tuple[_sql.Identifier, ...]:
        return tuple(map(_sql.Identifier, _native.qualified(self._qualified(name))))

    def query(
        self, sql: str, *parameters: object, tables: _sql.Tables | None = None, as_of: Mapping[str, int | datetime] | None = None
    ) -> Result:
        """Plans a query. Its parameters are `$1`, `$2` and so on, and a list stands for its items, as in `IN ($1)`.

        `tables` gives it rows of yours by name. `as_of` reads ponds as an earlier run left them, or as they were at a time.
        """
        pasts = [(pond, at.astimezone().isoformat() if isinstance(at, datetime) else at) for pond, at in (as_of or {}).items()]
        return Result(self._session.query(_sql.bound(sql, parameters, tables), pasts))

    def execute(self, sql: str, *parameters: object, tables: _sql.Tables | None = None, may_break_views: bool = False) -> Done:
        """Runs one statement that changes rows, tables or views. It takes parameters and `tables` as `query` does.

        With `may_break_views`, it can replace or drop what views read. Those then fail to refresh until they are replaced too.
        """
        return self._report(self._writer().execute(_sql.bound(sql, parameters, tables, may_break_views)))

    def get(self, table: str, *key: object) -> dict[str, Any] | None:
        """The row that has a key, with no SQL and no plan. A key of several columns is several arguments, or a tuple."""
        values = key[0] if len(key) == 1 and isinstance(key[0], tuple) else key
        return next(iter(self._session.get(table, [_arrow.column([own]) for own in values]).to_pylist()), None)

    def upsert(self, table: str, rows: Rows, **options: Unpack[WriteOptions]) -> Done:
        """Replaces the rows that have these keys, and adds the rest."""
        return self._write("upsert", table, rows, options)

    def merge(self, table: str, rows: Rows, **options: Unpack[WriteOptions]) -> Done:
        """Makes these rows the whole table, and writes only the difference. Rows that are not among them are deleted."""
        return self._write("merge", table, rows, options)

    def append(self, table: str, rows: Rows, **options: Unpack[WriteOptions]) -> Done:
        """Adds the rows to an append table."""
        return self._write("append", table, rows, options)

    def overwrite(self, table: str, rows: Rows, **options: Unpack[WriteOptions]) -> Done:
        """Replaces the table. The views that read it are recomputed, so prefer `merge`."""
        return self._write("overwrite", table, rows, options)

    def apply_zset(self, table: str, rows: Rows, **options: Unpack[WriteOptions]) -> Done:
        """Applies a change, whose weights are in the column `_duckstring_d`: 1 adds a row, and -1 retracts it."""
        return self._write("zset", table, rows, options)

    def link(self, view: str, address: Path, *, pk: Names = (), may_break_views: bool = False) -> Done:
        """Makes a plain view of a Delta table that something else writes. Nothing is copied, and its changes are followed."""
        sql = _sql.bound("CREATE OR REPLACE VIEW $1.$2 AS SELECT * FROM delta", self._names(view), None, may_break_views)
        sql.delta_tables.append(("delta", os.path.expanduser(address), _options.names(pk)))
        return self._report(self._writer().execute(sql))

    def rebuild(self, view: str) -> Done:
        """Discards a materialized view's rows and state, and computes it again, in one run."""
        return self._report(self._writer().rebuild(self._qualified(view)))

    def explain(self, subject: str, *parameters: object, analyze: bool = False) -> str:
        """The operators of a statement, or given the name of a materialized view, how that is maintained.

        With `analyze` it also runs them, keeps nothing, and says what each read.
        """
        if re.fullmatch(r"(?:`[^`]*`|[^\s`])+", subject):
            parameters = self._names(subject)
            subject = "REFRESH MATERIALIZED VIEW $1.$2"
        lines = self.query(f"EXPLAIN {'ANALYZE ' if analyze else ''}{subject}", *parameters).to_arrow()
        return "\n".join(lines.column(0).to_pylist())

    def _write(self, mode: str, table: str, rows: Rows, options: WriteOptions) -> Done:
        # A blank frame is also what a failed load leaves, so it is not allowed to empty a table.
        if (isinstance(rows, list | tuple) and not rows) or (mode not in ("merge", "overwrite") and _arrow.is_blank(rows)):
            # These have no columns of their own.
            weight = ", 1 AS _duckstring_d" if mode == "zset" else ""
            rows = self.query(f"SELECT *{weight} FROM $1.$2 LIMIT 0", *self._names(table))
        report = self._report(self._writer().write(_options.request(mode, table, options), _options.source(rows)))
        for write in report.writes if isinstance(report, Report) else [report]:
            if write.warning:
                warnings.warn(f"{table}: {write.warning}", WriteWarning, stacklevel=3)
        return report
