"""The state in PostgreSQL, one schema for each index. No client, however dead or frozen, holds the others up for long.

Each writer takes one advisory lock: shared for the crawl's own transactions, which run side by side, and exclusive
for all others, which may then read and write as if they were alone.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from typing import Any

import psycopg
import sqlalchemy as sql
from psycopg import errors
from psycopg.types.string import StrDumperUnknown
from sqlalchemy.dialects import postgresql

from engine.errors import PardosaError
from engine.frontier.backends import ConflictError, StateBackend, StateError, T
from engine.threads import in_thread

_OLDEST_SERVER = 14  # For idle_session_timeout.
_CLOCK_SECONDS = 30.0
_REST_SECONDS = 1.0
_LOCK_POLL_SECONDS = 0.1
# A server that has vanished is noticed in half a minute. The URL can override these.
_CONNECTION = {
    "application_name": "pardosa",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
_SESSION = {
    "client_encoding": "UTF8",
    "default_transaction_isolation": "read committed",
    "lock_timeout": "2s",  # Longer than it takes to find a deadlock.
    # Every frequent query has its index, and a young table's statistics say that it is empty.
    "enable_seqscan": "off",
    "random_page_cost": "1.1",
    "jit": "off",
}
# idle_in_transaction_session_timeout would miss a client that stops in the middle of a pipeline.
_END_STALLED = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE wait_event_type = 'Client' AND state_change < clock_timestamp() - make_interval(secs => %(seconds)s)
    AND datname = current_database()
    AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND (classid::int8 << 32 | objid::int8) = %(key)s)
"""

logging.getLogger("psycopg").setLevel(logging.ERROR)  # It would report each lost connection a second time.


class Postgres(StateBackend):
    def __init__(self, address: str, index: str, lease_seconds: float) -> None:
        url = _parse(address)
        self.schema = _schema_name(index)
        self.name = f"{url.set(query={}).render_as_string()} (schema {self.schema})"
        self._lease_seconds = lease_seconds
        self._writers = self._key("write")
        self._held: set[_Lock] = set()
        self._clock_offset, self._clock_read_at = 0.0, float("-inf")
        url = url.set(drivername="postgresql+psycopg", query=_CONNECTION | dict(url.query))
        # A read is then one round trip, not three. Writers begin their own transactions.
        self.engine = sql.create_engine(url, isolation_level="AUTOCOMMIT", pool_use_lifo=True, max_overflow=-1)
        sql.event.listen(self.engine, "checkout", _check_if_rested)
        sql.event.listen(self.engine, "connect", self._set_up)

    def now(self) -> float:
        """The server's time, carried forward by a clock that cannot be set."""
        return _ticks() + self._clock_offset

    @contextmanager
    def exclusive(self, purpose: str) -> Iterator[None]:
        try:
            lock = _Lock(self._session(), self._key(purpose), self._lease_seconds)
        except (psycopg.Error, sql.exc.DBAPIError) as error:
            raise self.explain(getattr(error, "orig", error)) from None
        self._held.add(lock)
        try:
            yield
        finally:
            self._held.discard(lock)
            lock.release()

    def confirm_locks(self) -> None:
        if not all(lock.is_held() for lock in list(self._held)):
            raise StateError(f"lost a lock on the crawl state {self.name}, so the work that needed it has stopped")

    def begin_writing(self, connection: sql.Connection, *, alone: bool) -> None:
        if _ticks() - self._clock_read_at > _CLOCK_SECONDS:
            self._read_clock(connection.connection.driver_connection)
        take = f"BEGIN; SELECT pg_advisory_xact_lock{'' if alone else '_shared'}({self._writers})"
        while True:
            try:
                connection.exec_driver_sql(take)
            except sql.exc.OperationalError as error:
                if not isinstance(error.orig, errors.LockNotAvailable):
                    raise
                connection.connection.rollback()
                self._end_stalled_writers()
            else:
                return

    async def run(self, transaction: Callable[[], T]) -> T:
        return await in_thread(transaction)

    def insert(self, table: sql.Table) -> postgresql.Insert:
        return postgresql.insert(table)

    def prepare(self, connection: sql.Connection) -> None:
        if not sql.inspect(connection).has_schema(self.schema):
            connection.execute(sql.schema.CreateSchema(self.schema))

    def explain(self, error: BaseException) -> StateError:
        if isinstance(error, errors.LockNotAvailable):
            with suppress(sql.exc.DBAPIError):
                self._end_stalled_writers()
        explained = super().explain(error)
        gave_way = isinstance(error, errors.LockNotAvailable | errors.DeadlockDetected)
        return ConflictError(str(explained)) if gave_way else explained

    def _end_stalled_writers(self) -> None:
        with self.engine.connect() as connection:
            connection.exec_driver_sql(_END_STALLED, {"seconds": self._lease_seconds / 4, "key": self._writers})

    def _session(self) -> Any:
        """A connection of its own, outside the pool."""
        pooled = self.engine.raw_connection()
        session = pooled.driver_connection
        pooled.detach()
        return session

    def _set_up(self, session: Any, _: object) -> None:
        if session.info.server_version < _OLDEST_SERVER * 10_000:
            raise PardosaError(f"PARDOSA_STATE_URL needs PostgreSQL {_OLDEST_SERVER} or newer")
        if (encoding := session.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            raise PardosaError(f"the database of PARDOSA_STATE_URL holds {encoding}. Create one with ENCODING 'UTF8'")
        settings = _SESSION | {"search_path": f'"{self.schema}"'}
        session.execute("; ".join(f"SELECT set_config('{name}', '{it}', false)" for name, it in settings.items()))
        session.adapters.register_dumper(str, _TextDumper)
        self._read_clock(session)
        session.commit()

    def _read_clock(self, session: Any) -> None:
        before = _ticks()
        (seconds,) = session.execute("SELECT extract(epoch FROM clock_timestamp())::float8").fetchone()
        after = _ticks()
        # The server read its clock between the two. Within those bounds the old offset stands, so time runs evenly.
        self._clock_offset = min(max(self._clock_offset, seconds - after), seconds - before)
        self._clock_read_at = after

    def _key(self, purpose: str) -> int:
        return int.from_bytes(blake2b(f"{self.schema} {purpose}".encode(), digest_size=8).digest()) >> 1


class _Lock:
    """An advisory lock whose session the server ends if it hears nothing for as long as a lease lasts."""

    def __init__(self, session: Any, key: int, lease_seconds: float) -> None:
        self._session = session
        self._released = threading.Event()
        try:
            session.autocommit = True
            session.execute(f"SET idle_session_timeout = {min(round(lease_seconds * 1000), 2**31 - 1)}")
            while not session.execute("SELECT pg_try_advisory_lock(%s)", [key]).fetchone()[0]:
                time.sleep(_LOCK_POLL_SECONDS)
        except BaseException:
            session.close()
            raise
        threading.Thread(target=self._keep, args=(lease_seconds / 4,), daemon=True).start()

    def is_held(self) -> bool:
        try:
            self._session.execute("SELECT 1")
        except psycopg.Error:
            return self._released.is_set()
        return True

    def release(self) -> None:
        self._released.set()
        with self._session.lock:
            self._session.close()

    def _keep(self, seconds: float) -> None:
        while not self._released.wait(seconds) and self.is_held():
            pass


class _TextDumper(StrDumperUnknown):
    """PostgreSQL's text cannot hold a zero byte, which a server may put in a header or in its reason for an error."""

    def dump(self, obj: str) -> bytes:
        return obj.replace("\0", "\ufffd").encode(errors="replace")


def _check_if_rested(session: Any, record: Any, _: object) -> None:
    """The server may have restarted since. The pool then opens another connection, and the caller never knows."""
    last_used, record.info["used"] = record.info.get("used"), _ticks()
    if last_used and _ticks() - last_used > _REST_SECONDS:
        try:
            session.execute("SELECT 1")
        except psycopg.Error:
            raise sql.exc.DisconnectionError from None


def _ticks() -> float:
    """Unlike `time.monotonic` on Linux, this goes on while the machine sleeps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def _schema_name(index: str) -> str:
    name = f"pardosa_{index}"
    return name if len(name) <= 63 else f"{name[:54]}_{blake2b(name.encode(), digest_size=4).hexdigest()}"


def _parse(address: str) -> sql.URL:
    with suppress(sql.exc.ArgumentError, ValueError):
        url = sql.make_url(address.strip())
        # An unescaped @ would leave the end of the password in the host's name, and so in messages.
        if url.get_backend_name() in ("postgresql", "postgres") and "@" not in f"{url.host}{url.database}":
            return url
    raise PardosaError(
        "PARDOSA_STATE_URL takes a URL such as postgresql://user:password@db.example.org/pardosa. "
        "In the password, write @ as %40 and / as %2F"
    )
