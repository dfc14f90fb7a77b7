"""The store of supplied content. A change to a URL's parts makes it due to be built again, with no request.

`urls.supplied` counts those changes and `urls.built` is the count at its last visit, so none is ever overlooked.
"""

import time
import zlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sql
from xxhash import xxh3_64_intdigest

from engine import urls as url_identity
from engine.frontier import hosts as leases
from engine.frontier import queue
from engine.frontier.crawl_results import CrawlResult, Entry, Kind, Part, Supply
from engine.frontier.database import Database, changed_by, chunks
from engine.frontier.tables import harvests, hosts, parts, urls
from engine.schedule.order import Priority

_DECODER = msgspec.msgpack.Decoder(Part)
_OF_URL = sql.select(parts.c.kind, parts.c.source_id, parts.c.part).where(parts.c.id == sql.bindparam("key"))
_BY_KEY = urls.update().where(urls.c.id == sql.bindparam("key"))
_LIVE = parts.c.part.is_not(None)


class Stored(NamedTuple):
    kind: Kind
    source_id: int
    part: Part | None  # None once its source has withdrawn it.


def load(database: Database, key: int) -> list[Stored]:
    with database.read() as connection:
        rows = sorted(connection.execute(_OF_URL, {"key": key}), key=lambda row: (row.kind, row.source_id))
    return [Stored(Kind(kind), source, part and _DECODER.decode(zlib.decompress(part))) for kind, source, part in rows]


def is_source(database: Database, key: int) -> bool:
    return bool(database.rows(sql.select(parts.c.id).where(parts.c.source_id == key, _LIVE).limit(1)))


def record_names(database: Database, ids: Iterable[int]) -> dict[int, int]:
    """The name of the record that holds each of these URLs, where one does."""
    query = sql.select(parts.c.id, parts.c.name).where(parts.c.kind == Kind.RECORD.value, _LIVE)
    return {key: name for chunk in chunks(ids) for key, name in database.rows(query.where(parts.c.id.in_(chunk)))}


def claimed_by(database: Database, key: int) -> list[str]:
    claims = sql.select(parts.c.id).where(parts.c.source_id == key, parts.c.kind == Kind.CLAIM.value, _LIVE)
    return [url for (url,) in database.rows(sql.select(urls.c.url).where(urls.c.id.in_(claims)))]


def progress(database: Database, key: int) -> bytes | None:
    stored: bytes | None = database.scalar(sql.select(harvests.c.progress).where(harvests.c.id == key))
    return stored


def store(
    database: Database, connection: sql.Connection, visits: Sequence[CrawlResult], lost: Collection[int]
) -> set[int]:
    """Follows the visits' own rows. `lost` are listings that have gone. Returns the hosts that have gained work."""
    if built := [
        {"key": crawled.known.id, "built": crawled.known.supplied} for crawled in visits if crawled.known.supplied
    ]:
        connection.execute(_BY_KEY, built)
    changed = withdraw_all(connection, lost)
    for crawled in visits:
        if crawled.supply:
            changed |= _apply(database, connection, crawled, crawled.supply)
    return touch(connection, changed) | {crawled.known.host_id for crawled in visits if crawled.supply}


def drop_sources(connection: sql.Connection, ids: Collection[int]) -> None:
    """These URLs have left the scope, so what they supplied goes too."""
    touch(connection, withdraw_all(connection, ids))


def withdraw_all(connection: sql.Connection, sources: Collection[int]) -> set[int]:
    held = sql.select(parts.c.source_id).where(parts.c.source_id.in_(sources), _LIVE).distinct()
    if not sources or not (sources := connection.scalars(held).all()):
        return set()
    # If one comes back, it must be read from the start.
    unread = dict.fromkeys(("etag", "last_modified", "body_hash", "address"))
    connection.execute(urls.update().where(urls.c.id.in_(sources)).values(unread))
    connection.execute(harvests.delete().where(harvests.c.id.in_(sources)))
    return _withdraw(connection, parts.c.source_id.in_(sources))


def _withdraw(connection: sql.Connection, which: sql.ColumnElement[bool]) -> set[int]:
    return changed_by(connection, parts.update().where(which, _LIVE).values(part=None, digest=None), parts.c.id)


def wake_unbuilt(database: Database) -> None:
    """A URL whose parts changed while it was being visited has lost its place in the queue to that visit."""
    behind = sql.select(urls.c.id).where(urls.c.supplied != urls.c.built, urls.c.due_at > 0)
    if ids := [key for (key,) in database.rows(behind)]:
        with database.write() as connection:
            touch(connection, ids)


def _apply(database: Database, connection: sql.Connection, crawled: CrawlResult, supply: Supply) -> set[int]:
    source, changed = crawled.known.id, set[int]()
    mine = parts.c.source_id == source
    for chunk in chunks(supply.entries):
        changed |= _store_entries(database, connection, crawled, chunk)
    for names in chunks(supply.deleted):
        changed |= _withdraw(connection, mine & parts.c.name.in_(names))
    if supply.withdraw_before is not None:
        changed |= _withdraw(connection, mine & (parts.c.seen_at < supply.withdraw_before))
    next_visit = {"address": supply.address} if supply.address else {}
    if supply.priority is not None:
        next_visit |= queue.at_once(supply.priority, crawled.known.url)
    elif supply.due_at:
        next_visit |= queue.revisit_at(supply.due_at)
    if next_visit:
        connection.execute(_BY_KEY.where(urls.c.admitted), {"key": source, **next_visit})
    own = {"host_id": crawled.known.host_id}
    if supply.progress:
        database.upsert(
            connection, harvests, [own | {"id": source, "progress": supply.progress, "spent": supply.spent}]
        )
    for url, address, first in supply.begun:
        key, insert = url_identity.key(url), database.insert(harvests).on_conflict_do_nothing()
        connection.execute(insert, own | {"id": key, "progress": first})
        connection.execute(_BY_KEY.where(urls.c.visited_at.is_(None)), {"key": key, "address": address})
    return changed - {source}


def _store_entries(
    database: Database, connection: sql.Connection, crawled: CrawlResult, entries: list[Entry]
) -> set[int]:
    source = crawled.known.id
    rows = {entry.name: _part_row(crawled, entry) for entry in entries}
    before = sql.select(parts.c.name, parts.c.id, parts.c.digest, parts.c.kind)
    known = {
        row.name: row for row in connection.execute(before.where(parts.c.source_id == source, parts.c.name.in_(rows)))
    }
    fresh = {name: row for name, row in rows.items() if name not in known or known[name].digest != row["digest"]}
    if same := rows.keys() - fresh.keys():
        connection.execute(
            parts.update().where(parts.c.source_id == source, parts.c.name.in_(same)).values(seen_at=crawled.at)
        )
    database.upsert(connection, parts, [row | {"part": zlib.compress(row["part"], 1)} for row in fresh.values()])
    _admit_guests(database, connection, crawled, [entry for entry in entries if entry.via and entry.name in fresh])
    moved_from = {known[name].id for name in fresh if name in known}
    # A claim on a URL that has never been fetched gives nothing to build from.
    claimed = [row["id"] for row in fresh.values() if row["kind"] == Kind.CLAIM]
    waiting = urls.update().where(urls.c.id.in_(claimed), urls.c.visited_at.is_(None))
    left = changed_by(connection, waiting.values(supplied=urls.c.supplied + 1), urls.c.id) if claimed else ()
    return ({row["id"] for row in fresh.values()} | moved_from).difference(left)


def _part_row(crawled: CrawlResult, entry: Entry) -> dict[str, Any]:
    key, packed = url_identity.key(entry.url), msgspec.msgpack.encode(entry.part)
    return {
        "source_id": crawled.known.id,
        "name": entry.name,
        "id": key,
        "kind": entry.kind.value,
        "part": packed,
        "digest": xxh3_64_intdigest(packed, key) >> 1,
        "seen_at": crawled.at,
    }


def _admit_guests(database: Database, connection: sql.Connection, crawled: CrawlResult, guests: list[Entry]) -> None:
    """A URL that is never requested belongs to its source's host, in the queue, in reviews and in reports."""
    rows = [
        {
            "id": url_identity.key(entry.url),
            "host_id": crawled.known.host_id,
            "url": url_identity.identity(entry.url),
            "via": entry.via,
            "depth": crawled.known.depth,
            "referrer_id": crawled.known.id,
            **(queue.refused(entry.refusal) if entry.refusal else queue.queued(Priority.BUILD)),
        }
        for entry in guests
    ]
    database.upsert(connection, urls, rows)


def touch(connection: sql.Connection, ids: Collection[int]) -> set[int]:
    """Notes that these URLs' parts have changed, and queues them to be built. Returns their hosts."""
    stays = ~urls.c.admitted | (urls.c.priority < Priority.NEW.value)
    priority = sql.case(
        (stays, urls.c.priority),
        (queue.is_due(time.time()), Priority.BUILD_THEN_FETCH.value),
        else_=Priority.BUILD.value,
    )
    touched = urls.update().values(supplied=urls.c.supplied + 1, priority=priority, due_at=None, cost=0)
    woken = set[int]()
    for chunk in chunks(sorted(ids)):
        woken |= changed_by(connection, touched.where(urls.c.id.in_(chunk)), urls.c.host_id)
    if woken:
        leases.wake(connection, hosts.c.id.in_(woken))
    return woken
