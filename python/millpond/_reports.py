"""What a run and each of its writes did."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import pyarrow as pa

from . import _html

# A report's JSON, its text, the rows that it affected, and those that it returned.
Told = tuple[str, str, int | None, pa.Table | None]


@dataclass(frozen=True)
class WriteReport:
    """What one write did. An update counts as one row added and one retracted."""

    table: str
    strategy: Literal["unchanged", "incremental", "comprehensive"] | None
    """How a view was refreshed. `comprehensive` is a recompute."""
    reason: str | None
    """Why it was recomputed, such as `first_run` or `definition_changed`."""
    construct: str | None
    """What keeps it from being maintained incrementally, if anything does."""
    changed: bool
    added: int
    retracted: int
    rows_read: int
    ms: float
    warning: str | None
    affected: int | None = None
    """For a statement in a transaction: the rows that it inserted, updated or deleted."""
    returned: pa.Table | None = None
    """For a statement in a transaction: the rows of its `RETURNING`."""

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        values: dict[str, Any] = {name: fields.get(name) for name in cls.__dataclass_fields__}
        return cls(**values)

    @classmethod
    def _told(cls, told: Told) -> Self:
        return cls._of({**json.loads(told[0]), "affected": told[2], "returned": told[3]})

    def _how(self) -> str:
        why = ": ".join(filter(None, [self.reason, self.construct]))
        return f"recomputed ({why})" if why else self.strategy or "written"


@dataclass(frozen=True, repr=False)
class Report:
    """What one run did. It prints as a table, with a line for each write."""

    pond: str
    status: Literal["published", "passed"]
    """A run that changed nothing has `passed`."""
    run: int | None
    """Its number, if it was published. `as_of` takes that."""
    writes: list[WriteReport]
    ms: float
    affected: int | None
    """For a statement: the rows that it inserted, updated or deleted."""
    returned: pa.Table | None
    """For a statement: the rows of its `RETURNING`."""
    _text: str = field(compare=False)

    @classmethod
    def _told(cls, told: Told) -> Self:
        own = json.loads(told[0])
        writes = [WriteReport._of(write) for write in own["writes"]]
        return cls(own["pond"], own["status"], own["run"], writes, own["ms"], told[2], told[3], told[1])

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        header = ["table", "strategy", "added", "retracted", "rows read", "ms"]
        rows = ([own.table, own._how(), own.added, own.retracted, own.rows_read, f"{own.ms:.1f}"] for own in self.writes)
        return _html.table(f"{self.pond}: {self.status} in {self.ms:.1f} ms", header, rows)


class Reports(list[Report]):
    """The runs of a refresh."""

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "there is no materialized view to refresh"

    def _repr_html_(self) -> str:
        return "".join(report._repr_html_() for report in self) or repr(self)
