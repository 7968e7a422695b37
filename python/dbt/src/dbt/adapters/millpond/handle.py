"""A catchment as the connection and the cursor that dbt expects."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

import millpond

from .sources import Links

_WRITES = {"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "CREATE", "ALTER", "DROP", "REFRESH"}
# Each statement commits by itself, a pond comes with its first table, and Millpond sees to its own indexes and upkeep.
_NEEDLESS = re.compile(r"(BEGIN|COMMIT|ANALYZE|VACUUM|GRANT|COMMENT\s+ON|CREATE\s+(SCHEMA|INDEX))\b", re.IGNORECASE)


def _verb(statement: str) -> str:
    return re.split(r"\W", statement, maxsplit=1)[0].upper()


class Handle:
    def __init__(self, lake: millpond.Catchment, links: Links) -> None:
        self.lake, self.links = lake, links
        self.writer: millpond.Catchment | millpond.Transaction = lake

    def cursor(self) -> "Cursor":
        return Cursor(self)

    def link_sources_of(self, sql: str) -> None:
        self.links.make(
            lambda source: source.rendered in sql and re.search(rf"(?<!\w){re.escape(source.rendered)}(?!\w)", sql) is not None
        )

    @contextmanager
    def one_run(self, pond: str) -> Iterator[millpond.Transaction]:
        """The statements within are published together."""
        with self.lake.transaction(pond) as transaction:
            self.writer = transaction
            try:
                yield transaction
            finally:
                self.writer = self.lake

    def rollback(self) -> None:
        """No run outlasts a call, so there is never one to roll back."""


class Cursor:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._rows: pa.Table | None = None
        self.verb = ""
        self.write: millpond.WriteReport | None = None
        self.affected: int | None = None

    def execute(self, sql: str, bindings: Sequence[object] | None = None) -> None:
        """Runs each statement of a script. The rows and the report are those of the last."""
        statements, writer = millpond.split_script(sql), self._handle.writer
        if "ROLLBACK" in map(_verb, statements):
            raise millpond.Error("each statement commits by itself, so a script cannot ROLLBACK; none of it was run", "plan")
        self._handle.link_sources_of(sql)
        for statement in (own for own in statements if not _NEEDLESS.match(own)):
            self.verb, self.write, self.affected = _verb(statement), None, None
            if self.verb not in _WRITES:
                self._rows = writer.query(statement, *bindings or ()).to_arrow()
                continue
            # dbt goes on to the models that read this one, so they may be broken for now.
            report = writer.execute(statement, *bindings or (), may_break_views=True)
            writes = report.writes if isinstance(report, millpond.Report) else [report]
            self._rows, self.write, self.affected = report.returned, writes[-1] if writes else None, report.affected

    @property
    def description(self) -> list[tuple[str, str]] | None:
        return None if self._rows is None else [(own.name, str(own.type)) for own in self._rows.schema]

    def fetchmany(self, size: int | None) -> list[tuple[Any, ...]]:
        if self._rows is None:
            return []
        taken = self._rows.slice(0, size)
        self._rows = self._rows.slice(len(taken))
        return list(zip(*(column.to_pylist() for column in taken.columns), strict=True))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return self.fetchmany(None)

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(iter(self.fetchmany(1)), None)
