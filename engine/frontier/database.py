"""The connection to the crawl state. Opening it brings it to the current schema."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sql
from filelock import FileLock
from sqlalchemy.dialects import sqlite

from engine.config import Config
from engine.errors import PardosaError
from engine.frontier import tables

REVISION = "0001"
T = TypeVar("T")
Row = sql.Row[*tuple[Any, ...]]


class StateError(PardosaError):
    """The database cannot be used just now. Nothing of the failed transaction was stored."""


class Database:
    def __init__(self, config: Config) -> None:
        path = state_path(config)
        self.name = str(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise PardosaError(f"cannot keep the crawl state in {path.parent}: {error.strerror}") from None
        self._engine = sql.create_engine(sql.URL.create("sqlite", database=str(path)), connect_args={"timeout": 30})
        sql.event.listen(self._engine, "connect", _prepare_sqlite)
        self._path = path
        with self.exclusive("schema"):
            self._migrate()

    def now(self) -> float:
        return time.time()

    def exclusive(self, purpose: str) -> AbstractContextManager[object]:
        """A lock among all who share this state. It ends with its holder's process."""
        return FileLock(self._path.with_suffix(f".{purpose}.lock"))

    def read(self) -> AbstractContextManager[sql.Connection]:
        return self._transaction(None)

    def write(self) -> AbstractContextManager[sql.Connection]:
        # A deferred transaction that reads and then writes would fail at once, not wait, behind another writer.
        return self._transaction("BEGIN IMMEDIATE")

    def rows(self, query: sql.Select[*tuple[Any, ...]] | sql.CompoundSelect[Any]) -> Sequence[Row]:
        with self.read() as connection:
            return connection.execute(query).all()

    def scalar(self, query: sql.Select[*tuple[Any, ...]]) -> Any:
        with self.read() as connection:
            return connection.scalar(query)

    def execute(self, *statements: sql.Executable) -> None:
        with self.write() as connection:
            for statement in statements:
                connection.execute(statement)

    def scan(self, query: sql.Select[*tuple[Any, ...]], size: int = 2000) -> Iterator[Sequence[Row]]:
        """Batches in the order of the first column, which is unique. No transaction stays open between them."""
        key = query.selected_columns[0]
        query = query.order_by(key).limit(size)
        batch = self.rows(query)
        while batch:
            yield batch
            batch = self.rows(query.where(key > batch[-1][0])) if len(batch) == size else []

    def stream(self, query: sql.Select[*tuple[Any, ...]], size: int = 2000) -> Iterator[Sequence[Row]]:
        """Batches from one snapshot, for queries that an index other than the key serves."""
        with self.read() as connection:
            yield from connection.execution_options(yield_per=size).execute(query).partitions()

    def insert(self, table: sql.Table) -> sqlite.Insert:
        return sqlite.insert(table)

    def upsert(self, connection: sql.Connection, table: sql.Table, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            insert = self.insert(table)
            changes = {name: insert.excluded[name] for name in rows[0] if name not in table.primary_key.columns}
            connection.execute(insert.on_conflict_do_update(list(table.primary_key), set_=changes), rows)

    def fact(self, name: str) -> str | None:
        value: str | None = self.scalar(sql.select(tables.facts.c.value).where(tables.facts.c.name == name))
        return value

    def set_fact(self, connection: sql.Connection, name: str, value: str) -> None:
        self.upsert(connection, tables.facts, [{"name": name, "value": value}])

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str | None) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                if begin:
                    connection.exec_driver_sql(begin)
                yield connection
        except (sql.exc.IntegrityError, sql.exc.ProgrammingError):
            raise
        except sql.exc.DBAPIError as error:
            raise StateError(f"cannot use the crawl state {self.name}: {error.orig}") from None

    def _migrate(self) -> None:
        with self.read() as connection:
            versioned = sql.inspect(connection).has_table("alembic_version")
            if versioned and connection.scalar(sql.text("SELECT version_num FROM alembic_version")) == REVISION:
                return
        from engine.frontier.migrations import upgrade  # Alembic is slow to import.

        with self.write() as connection:
            upgrade(connection)


def state_path(config: Config) -> Path:
    return config.home / "state" / f"{config.elasticsearch_index}.sqlite"


def chunks(items: Iterable[T], size: int = 2000) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None
    # A power cut may then undo the last commits, whole, and their URLs are simply due again.
    for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "cache_size=-32000", "wal_autocheckpoint=8000"):
        connection.execute(f"PRAGMA {pragma}")
