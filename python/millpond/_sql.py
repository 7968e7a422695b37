"""A statement and its parameters, as the compiled module takes them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import pyarrow as pa

from ._options import ArrowStream, stream

Tables = Mapping[str, ArrowStream | Sequence[Mapping[str, Any]]]


class Identifier:
    """A parameter that is the name of a column, a table or a pond. Several names are bound with commas between them."""

    def __init__(self, *names: str) -> None:
        self.names = list(names)


def value(given: object) -> pa.Array:
    return pa.array([str(given) if isinstance(given, UUID) else given])


@dataclass
class Sql:
    text: str
    parameters: list[Identifier | list[pa.Array]]
    tables: list[tuple[str, ArrowStream]]
    may_break_views: bool
    delta_tables: list[tuple[str, str | os.PathLike[str], list[str]]] = field(default_factory=list)


def bound(text: str, parameters: Sequence[object], tables: Tables | None = None, may_break_views: bool = False) -> Sql:
    def parameter(given: object) -> Identifier | list[pa.Array]:
        if isinstance(given, Identifier):
            return given
        return [value(own) for own in (given if isinstance(given, list | tuple | set | frozenset) else [given])]

    streams = [(name, stream(rows)) for name, rows in (tables or {}).items()]
    return Sql(text, [parameter(given) for given in parameters], streams, may_break_views)
