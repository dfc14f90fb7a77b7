"""What differs between the databases that can hold a crawl state, and the default one: an SQLite file."""

import asyncio
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sql
from filelock import FileLock
from sqlalchemy.dialects import sqlite

from engine.errors import PardosaError

T = TypeVar("T")
_LOCK_SECONDS = 30
_POLL_SECONDS = 0.005


class StateError(PardosaError):
    """The database cannot be used just now. The failed transaction was stored whole or not at all."""


class ConflictError(StateError):
    """The transaction gave way to another, and can be run again at once."""


class StateBackend(ABC):
    name: str  # Holds no password.
    engine: sql.Engine

    @abstractmethod
    def now(self) -> float:
        """The clock that all who share the state go by."""

    @abstractmethod
    def exclusive(self, purpose: str) -> AbstractContextManager[object]:
        """A lock among all who share the state. It ends with its holder."""

    @abstractmethod
    def begin_writing(self, connection: sql.Connection, *, alone: bool) -> None:
        """Waits for the transaction's turn."""

    @abstractmethod
    async def run(self, transaction: Callable[[], T]) -> T:
        """Runs it so that the event loop goes on while it waits for the database."""

    @abstractmethod
    def insert(self, table: sql.Table) -> Any:
        """An INSERT that knows ON CONFLICT."""

    def prepare(self, connection: sql.Connection) -> None:  # noqa: B027
        """Makes room for the tables."""

    def confirm_locks(self) -> None:  # noqa: B027
        """Raises `StateError` if a lock that this process relies on has passed to another."""

    def explain(self, error: BaseException) -> StateError:
        return StateError(f"cannot use the crawl state {self.name}: {' '.join(str(error).split())}")


class _LockedError(StateError):
    pass


class SQLite(StateBackend):
    """The state in one file. Writers take turns."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise PardosaError(f"cannot keep the crawl state in {path.parent}: {error.strerror}") from None
        self.engine = sql.create_engine(
            sql.URL.create("sqlite", database=str(path)), connect_args={"timeout": _LOCK_SECONDS}
        )
        self._caller = threading.local()
        sql.event.listen(self.engine, "connect", _set_up)

    def now(self) -> float:
        return time.time()

    def exclusive(self, purpose: str) -> FileLock:
        return FileLock(self._path.with_suffix(f".{purpose}.lock"))

    def begin_writing(self, connection: sql.Connection, *, alone: bool) -> None:
        # A deferred transaction that reads and then writes would fail at once, not wait, behind another writer.
        if not getattr(self._caller, "cannot_wait", False):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            return
        session: Any = connection.connection.driver_connection
        session.execute("PRAGMA busy_timeout=0")
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        finally:
            session.execute(f"PRAGMA busy_timeout={_LOCK_SECONDS * 1000}")

    async def run(self, transaction: Callable[[], T]) -> T:
        """In the loop's own thread, since another would wait for the GIL at each row. Only the lock is waited for."""
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            self._caller.cannot_wait = True
            try:
                return transaction()
            except _LockedError:
                if time.monotonic() > deadline:
                    raise
            finally:
                self._caller.cannot_wait = False
            await asyncio.sleep(_POLL_SECONDS)

    def explain(self, error: BaseException) -> StateError:
        explained = super().explain(error)
        is_locked = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
        return _LockedError(str(explained)) if is_locked else explained

    def insert(self, table: sql.Table) -> sqlite.Insert:
        return sqlite.insert(table)


def _set_up(connection: Any, _: object) -> None:
    connection.isolation_level = None
    # A power cut may then undo the last commits, whole, and their URLs are simply due again.
    for pragma in ("journal_mode=WAL", "synchronous=NORMAL"):
        connection.execute(f"PRAGMA {pragma}")
    # One commit to a large state changes thousands of pages. They should fit in the cache, and several commits in
    # the log, since the crawl waits for the disk at each checkpoint.
    for pragma in ("cache_size=-64000", "wal_autocheckpoint=32000"):
        connection.execute(f"PRAGMA {pragma}")
