"""A catchment, and its transactions."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from . import _native, _progress
from ._calls import Calls
from ._changes import Watch
from ._errors import Error
from ._options import Path
from ._reports import Report, Reports, Told, WriteReport


class Transaction(Calls[WriteReport]):
    """One run of one pond, from `Catchment.transaction`. It sees its own writes, and a bare name is a table of its pond."""

    def __init__(self, session: _native.Session, pond: str) -> None:
        self._session, self._pond = session, pond
        self.report: Report | None = None
        """The run's report, once it is committed."""

    def _qualified(self, name: str) -> str:
        return name if "." in "".join(name.split("`")[::2]) else f"`{self._pond}`.{name}"

    def _writer(self) -> _native.Session:
        return self._session

    def _report(self, told: Told) -> WriteReport:
        return WriteReport._told(told)


class Catchment(Calls[Report]):
    """A folder of ponds, from `open`. A table is `pond.table`, and each write is one run. Threads may share it."""

    def __init__(self, session: _native.Session) -> None:
        self._session = session
        self._threads_in_transactions: set[int] = set()
        weakref.finalize(self, _settle, session, os.getpid())

    def refresh(self, *names: str) -> Reports:
        """Brings materialized views up to date, each after those that it reads: all of them, or the views and ponds named."""
        return Reports(map(Report._told, self._writer().refresh(list(names))))

    @contextmanager
    def transaction(self, pond: str) -> Iterator[Transaction]:
        """A `with` block whose writes to one pond are published together at its end, or not at all if it raises.

        The pond's other writers in this process wait for it. If another process changes what it used, its end raises `conflict`.
        """
        session, thread = self._writer().begin(pond), threading.get_ident()
        transaction = Transaction(session, pond)
        try:
            self._threads_in_transactions.add(thread)
            yield transaction
        except BaseException:
            session.roll_back()
            raise
        else:
            transaction.report = Report._told(session.commit())
        finally:
            self._threads_in_transactions.discard(thread)

    def watch(self, table: str, after: str | None = None, *, timeout: float | None = None) -> Watch:
        """An iterator of a table's changes, by any process. The first is the whole table, unless `after` is a change's position.

        It waits for ever, or ends once no change has come for `timeout` seconds.
        """
        return Watch(self._session.watch(table, after), timeout)

    def interrupt(self) -> None:
        """Has the calls that other threads are making raise `cancelled`, but for those that are being committed."""
        self._session.interrupt()

    def close(self) -> None:
        """Waits for background work, such as the merging of small files. The end of the program does so too."""
        self._session.settle()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _writer(self) -> _native.Session:
        if threading.get_ident() in self._threads_in_transactions:
            raise Error(
                "this thread has a transaction open, which the write might wait for; write through that, or end it", "plan"
            )
        return self._session

    def _report(self, told: Told) -> Report:
        return Report._told(told)


def _settle(session: _native.Session, owner: int) -> None:
    if os.getpid() == owner:
        session.settle()


def open(
    root: Path | None = None,
    *,
    read_only: bool = False,
    memory_limit: int | str | None = None,
    catalog: Path | None = None,
    progress: bool | None = None,
) -> Catchment:
    """Opens the catchment in a folder or at a bucket's URL, creating it if need be. With no root, it is in memory.

    `memory_limit` is in bytes, or text such as `"8GiB"`. `catalog` keeps the run log in PostgreSQL or another folder.
    A long call shows its progress in a terminal or a notebook, unless `progress` says otherwise.
    """
    if root is None and catalog is not None:
        raise Error("a catchment in memory has no catalog; give a root", "plan")
    limit = None if memory_limit is None else str(memory_limit)
    root, catalog = (None if own is None else os.path.expanduser(own) for own in (root, catalog))
    settings = {"root": root, "catalog": catalog, "read_only": read_only, "memory_limit": limit}
    shows = _progress.is_watched() if progress is None else progress
    return Catchment(_native.Session(settings, _progress.Bar if shows else None))
