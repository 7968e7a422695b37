"""The profile, and the one catchment that all of dbt's threads share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from dbt.adapters.contracts.connection import AdapterResponse, Connection, ConnectionState, Credentials
from dbt.adapters.sql import SQLConnectionManager
from dbt_common.exceptions import DbtDatabaseError

import millpond

from . import sources
from .handle import Cursor, Handle


@dataclass(kw_only=True)
class MillpondCredentials(Credentials):
    root: str
    schema: str = "main"
    database: str = "millpond"
    memory_limit: str | None = None
    catalog: str | None = None

    @property
    def type(self) -> str:
        return "millpond"

    @property
    def unique_field(self) -> str:
        return self.root

    def _connection_keys(self) -> tuple[str, ...]:
        # The address of a catalog may hold a password.
        return ("root", "database", "schema", "memory_limit")


@dataclass
class MillpondResponse(AdapterResponse):
    """It is kept in `run_results.json`."""

    strategy: str | None = None
    reason: str | None = None
    rows_read: int | None = None

    @classmethod
    def of(cls, write: millpond.WriteReport, verb: str, affected: int | None = None) -> "MillpondResponse":
        how = write.strategy or verb
        if write.strategy == "comprehensive":
            how = f"recomputed ({': '.join(filter(None, [write.reason, write.construct]))})"
        counts = f" +{write.added} -{write.retracted}" if write.added or write.retracted else ""
        rows = write.added + write.retracted if affected is None else affected
        return cls(how + counts, verb, rows, strategy=write.strategy, reason=write.reason, rows_read=write.rows_read)


class MillpondConnectionManager(SQLConnectionManager):
    TYPE = "millpond"
    _opened: ClassVar[dict[tuple[str, str | None], tuple[millpond.Catchment, sources.Links]]] = {}
    _opening: ClassVar[threading.Lock] = threading.Lock()

    @classmethod
    def open(cls, connection: Connection) -> Connection:
        if connection.state == ConnectionState.OPEN:
            return connection
        profile = connection.credentials
        assert isinstance(profile, MillpondCredentials)
        with cls._opening:
            if (profile.root, profile.catalog) not in cls._opened:
                try:
                    lake = millpond.open(profile.root, memory_limit=profile.memory_limit, catalog=profile.catalog, progress=False)
                except millpond.Error as error:
                    connection.handle, connection.state = None, ConnectionState.FAIL
                    raise DbtDatabaseError(str(error)) from error
                cls._opened[profile.root, profile.catalog] = lake, sources.Links(lake)
            connection.handle, connection.state = Handle(*cls._opened[profile.root, profile.catalog]), ConnectionState.OPEN
        return connection

    def cleanup_all(self) -> None:
        super().cleanup_all()
        with self._opening:
            while self._opened:
                self._opened.popitem()[1][0].close()

    @contextmanager
    def exception_handler(self, sql: str) -> Iterator[None]:
        try:
            yield
        except millpond.Error as error:
            raise DbtDatabaseError(str(error)) from error

    def cancel(self, connection: Connection) -> None:
        connection.handle.lake.interrupt()

    def begin(self) -> None:
        """Each statement commits by itself."""

    def commit(self) -> None:
        """Each statement has been committed."""

    @classmethod
    def get_response(cls, cursor: Cursor) -> AdapterResponse:
        return MillpondResponse.of(cursor.write, cursor.verb, cursor.affected) if cursor.write else MillpondResponse("OK")
