"""The state's account of what the index holds. Each change here follows the index's acknowledgement."""

from collections.abc import Collection, Iterable, Mapping

import msgspec
import sqlalchemy as sql

from engine.frontier import queue
from engine.frontier.database import Database, changed_by, chunks
from engine.frontier.tables import facts, outlinks, pages, proposals, signals, urls
from engine.frontier.visits import Original, Prints, Signals

# "stale" from any change until a link pass begins, "running" until that pass ends, then "current".
LINK_PASS = "link pass"

FOLDED = "folded as duplicates"
# A page with a change under review is not what the index shows, so it is neither folded nor folded into.
STANDING = pages.c.merged_into.is_(None) & pages.c.id.not_in(sql.select(proposals.c.id))

_ORIGINAL = (
    sql.select(urls.c.url, pages.c.version, pages.c.private, *(pages.c[name] for name in Prints._fields))
    .join(urls, urls.c.id == pages.c.id)
    .where(pages.c.id == sql.bindparam("key"), urls.c.body_hash == sql.bindparam("body_hash"))
    .where(STANDING, urls.c.supplied == 0)
)
_MARK_STALE = facts.update().where(facts.c.name == LINK_PASS, facts.c.value != "stale").values(value="stale")


def mark_stale(connection: sql.Connection) -> None:
    connection.execute(_MARK_STALE)


def original(database: Database, key: int, body_hash: int | None) -> Original | None:
    with database.read() as connection:
        row = connection.execute(_ORIGINAL, {"key": key, "body_hash": body_hash}).first()
    return Original(key, row.url, row.version, row.private, Prints(*row[3:])) if row else None


def load_signals(database: Database, ids: Iterable[int]) -> dict[int, Signals]:
    rows = (row for chunk in chunks(ids) for row in database.rows(sql.select(signals).where(signals.c.id.in_(chunk))))
    return {key: msgspec.msgpack.decode(packed, type=Signals) for key, packed in rows}


def save_signals(database: Database, connection: sql.Connection, written: Mapping[int, Signals]) -> None:
    rows = [{"id": key, "signals": msgspec.msgpack.encode(value)} for key, value in written.items()]
    database.upsert(connection, signals, rows)


def forget(connection: sql.Connection, ids: Collection[int]) -> None:
    """The index no longer has these pages, so their next visit reads them afresh."""
    for table in (pages, signals, proposals, outlinks):
        connection.execute(table.delete().where(table.c.id.in_(ids)))
    connection.execute(urls.update().where(urls.c.id.in_(ids)).values(etag=None, last_modified=None, body_hash=None))
    release_duplicates(connection, ids)
    mark_stale(connection)


def removed(database: Database, ids: Collection[int]) -> None:
    if ids:
        with database.write() as connection:
            forget(connection, ids)
            connection.execute(urls.update().where(urls.c.id.in_(ids)).values(removed_at=database.now()))


def rebuild(database: Database, ids: Collection[int]) -> None:
    """These pages are fetched next, and written even if they are unchanged."""
    for chunk in chunks(ids):
        with database.write() as connection:
            connection.execute(urls.update().where(urls.c.id.in_(chunk)).values(recipe=None))
            queue.bring_forward(connection, urls.c.id.in_(chunk))


def release_duplicates(connection: sql.Connection, ids: Collection[int]) -> None:
    """These pages have changed or gone, so those folded into them are fetched again to stand on their own."""
    folded = pages.c.merged_into.in_(ids) & pages.c.merged_into.is_not(None)
    released = changed_by(connection, pages.delete().where(folded), pages.c.id)
    for chunk in chunks(released):
        connection.execute(proposals.delete().where(proposals.c.id.in_(chunk)))
        queue.bring_forward(connection, urls.c.id.in_(chunk), afresh=True)
