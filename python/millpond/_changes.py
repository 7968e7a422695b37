"""A table's changes, as they are committed."""

from typing import Self

from . import _native
from ._result import Result


class Change:
    """What one run did to a table."""

    def __init__(self, change: _native.Change) -> None:
        self._change = change
        self.position = change.position()
        """Pass it to `watch` as `after`, to resume with nothing lost or repeated."""
        self.is_full = change.is_full()
        """Whether this is the whole table, so that whatever was built from earlier changes has to start again."""

    def upserts(self) -> Result:
        """The rows that the table gained."""
        return Result(self._change.upserts())

    def deletes(self) -> Result:
        """The keys that it lost, or its lost rows if it has no key."""
        return Result(self._change.deletes())

    def zset(self) -> Result:
        """Each row that was added or retracted, with its weight in `_duckstring_d`."""
        return Result(self._change.zset())

    def __repr__(self) -> str:
        return f"<millpond.Change: position {self.position}, is_full {self.is_full}>"


class Watch:
    """An iterator that waits for each of a table's changes."""

    def __init__(self, watch: _native.Watch, timeout: float | None) -> None:
        self._watch, self._timeout = watch, timeout

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Change:
        change = self._watch.next(self._timeout)
        if change is None:
            raise StopIteration
        return Change(change)
