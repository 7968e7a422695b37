"""Sources that are outside Delta tables. Each is linked as a plain view, just before the first statement that needs it.

dbt also resolves sources when it only parses a project, so declaring one touches nothing.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import millpond


@dataclass(frozen=True)
class Source:
    schema: str
    identifier: str
    rendered: str
    """Its name as it stands in compiled SQL."""
    address: str
    pk: tuple[str, ...]


_declared: dict[tuple[str, str], Source] = {}


def declare(node: Any, rendered: str) -> None:
    meta = {**node.source_meta, **node.meta, **(node.config.get("meta") or {})}
    if "delta" not in meta:
        return
    address = str(meta["delta"]).replace("{identifier}", node.identifier).replace("{name}", node.name)
    pk = meta.get("pk") or ()
    key = (pk,) if isinstance(pk, str) else tuple(pk)
    _declared[node.schema, node.identifier] = Source(node.schema, node.identifier, rendered, address, key)


def is_declared(schema: str, identifier: str) -> bool:
    return (schema, identifier) in _declared


class Links:
    """The sources that one invocation of dbt has linked. Linking again brings in any new columns."""

    def __init__(self, lake: millpond.Catchment) -> None:
        self._lake, self._lock = lake, threading.Lock()
        self._linked: set[Source] = set()

    def make(self, is_needed: Callable[[Source], bool], *, if_exists: bool = False) -> bool:
        """Links the sources that are needed, and returns whether all of them are there."""
        needed = [own for own in list(_declared.values()) if is_needed(own)]
        for source in [own for own in needed if own not in self._linked]:
            with self._lock:
                if source in self._linked:
                    continue
                try:
                    self._lake.link(
                        f"`{source.schema}`.`{source.identifier}`", source.address, pk=source.pk, may_break_views=True
                    )
                except millpond.Error as error:
                    if not (if_exists and error.kind == "missing"):
                        raise
                else:
                    self._linked.add(source)
        return self._linked.issuperset(needed)


def forget() -> None:
    """One process can run several projects."""
    _declared.clear()
