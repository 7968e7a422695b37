"""A statement and its parameters, as the compiled module takes them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from . import _arrow

Tables = Mapping[str, _arrow.Tabular]


class Identifier:
    """A parameter that is the name of a column, a table or a pond. Several names are bound with commas between them."""

    def __init__(self, *names: str) -> None:
        self.names = list(names)


@dataclass
class Sql:
    text: str
    parameters: list[Identifier | list[pa.Array]]
    tables: list[tuple[str, pa.RecordBatchReader]]
    may_break_views: bool
    delta_tables: list[tuple[str, str, list[str]]] = field(default_factory=list)


def _parameter(given: object) -> Identifier | list[pa.Array]:
    if isinstance(given, Identifier):
        return given
    is_one = isinstance(given, str | bytes | bytearray | memoryview | Mapping)
    return [_arrow.column([own]) for own in (given if isinstance(given, Iterable) and not is_one else [given])]


def bound(text: str, parameters: Sequence[object], tables: Tables | None = None, may_break_views: bool = False) -> Sql:
    streams = [(name, _arrow.stream(rows)) for name, rows in (tables or {}).items()]
    return Sql(text, list(map(_parameter, parameters)), streams, may_break_views)
