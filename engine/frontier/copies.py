"""The state's account of what the index holds. Each change here follows the index's acknowledgement."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec
import sqlalchemy as sql

from engine.frontier import queue
from engine.frontier.crawl_results import Fingerprints, Original, Signals
from engine.frontier.database import Database, changed_by, chunks
from engine.frontier.tables import facts, outlinks, pages, proposals, signals, urls
from engine.outcomes import OUTSIDE

# "stale" from any change until a link pass begins, "running" until that pass ends, then "current".
LINK_PASS = "link pass"

FOLDED = "folded as duplicates"
# A page with a change under review is not what the index shows, so it is neither folded nor folded into.
STANDING = pages.c.merged_into.is_(None) & pages.c.id.not_in(sql.select(proposals.c.id))

_ORIGINAL = (
    sql.select(urls.c.url, pages.c.version, pages.c.private, *(pages.c[name] for name in Fingerprints._fields))
    .join(urls, urls.c.id == pages.c.id)
    .where(pages.c.id == sql.bindparam("key"), urls.c.body_hash == sql.bindparam("body_hash"))
    .where(STANDING, urls.c.supplied == 0)
)
_ORIGINALS, _ORIGINAL_URLS = pages.alias(), urls.alias()
_MARK_STALE = facts.update().where(facts.c.name == LINK_PASS, facts.c.value != "stale").values(value="stale")


class Folded(NamedTuple):
    """A duplicate, which has no document of its own."""

    original_url: str
    id: int
    url: str
    version: int
    private: bool
    is_exact: bool


def mark_stale(connection: sql.Connection) -> None:
    connection.execute(_MARK_STALE)


def original(database: Database, key: int, body_hash: int | None) -> Original | None:
    with database.read() as connection:
        row = connection.execute(_ORIGINAL, {"key": key, "body_hash": body_hash}).first()
    return Original(key, row.url, row.version, row.private, Fingerprints(*row[3:])) if row else None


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


def public_pages(database: Database, hosts: Collection[int]) -> Iterator[list[tuple[str, str | None]]]:
    """Each URL, with that of its source if it has one."""
    query = sql.select(pages.c.id, urls.c.url, urls.c.via).join(urls, urls.c.id == pages.c.id)
    for batch in database.scan(query.where(pages.c.host_id.in_(hosts), ~pages.c.private)):
        yield [(url, source) for _, url, source in batch]


def make_private(database: Database, ids: Collection[int]) -> None:
    with database.write() as connection:
        # The digest covers `private`, so the next reading must count as a change.
        connection.execute(pages.update().where(pages.c.id.in_(ids)).values(private=True, digest=0))
        mark_stale(connection)


def versions(database: Database, ids: Collection[int]) -> dict[int, int]:
    return dict(map(tuple, database.rows(sql.select(pages.c.id, pages.c.version).where(pages.c.id.in_(ids)))))


def sources(database: Database, ids: Collection[int]) -> dict[int, str]:
    """For those URLs whose content another has supplied."""
    query = sql.select(urls.c.id, urls.c.via).where(urls.c.id.in_(ids), urls.c.via.is_not(None))
    return dict(map(tuple, database.rows(query)))


def folded_across_privacy(database: Database) -> list[list[Folded]]:
    return _folded(database, pages.c.private != _ORIGINALS.c.private)


def folded_into_refused(database: Database) -> list[list[Folded]]:
    """The duplicates that stay in scope, of pages that have left it."""
    refused = _ORIGINAL_URLS.c.due_at.is_(None) & _ORIGINAL_URLS.c.outcome.in_(OUTSIDE)
    return _folded(database, refused & urls.c.due_at.is_not(None))


def _folded(database: Database, which: sql.ColumnElement[bool]) -> list[list[Folded]]:
    """By original, the best stand-in first."""
    is_exact = (urls.c.body_hash == _ORIGINAL_URLS.c.body_hash) | (pages.c.text_digest == _ORIGINALS.c.text_digest)
    query = (
        sql.select(_ORIGINAL_URLS.c.url, pages.c.id, urls.c.url, pages.c.version, pages.c.private, is_exact)
        .join_from(pages, urls, urls.c.id == pages.c.id)
        .join(_ORIGINALS, _ORIGINALS.c.id == pages.c.merged_into)
        .join(_ORIGINAL_URLS, _ORIGINAL_URLS.c.id == pages.c.merged_into)
        .where(pages.c.merged_into.is_not(None), which)
    )
    found = sorted((Folded(*row) for row in database.rows(query)), key=lambda it: (it[0], not it.is_exact, len(it.url)))
    return [list(group) for _, group in groupby(found, lambda it: it.original_url)]


def unfold(database: Database, group: Sequence[Folded], prints: Fingerprints) -> None:
    """The first now has a document. It is another URL's text, so the next visit writes its own."""
    first, *others = (page.id for page in group)
    with database.write() as connection:
        connection.execute(pages.update().where(pages.c.id == first).values(merged_into=None, **prints._asdict()))
        connection.execute(urls.update().where(urls.c.id == first).values(recipe=None))
        if not group[0].is_exact:
            queue.bring_forward(connection, urls.c.id == first)
        for chunk in chunks(others):
            connection.execute(pages.update().where(pages.c.id.in_(chunk)).values(merged_into=first))
        mark_stale(connection)
