"""Applies or holds the proposed removals and rewrites of each site whose turn in the crawl is over."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import sqlalchemy as sql

from engine.frontier import copies, parts, redirects
from engine.frontier.database import Database, chunks
from engine.frontier.tables import hosts, pages, proposals, urls
from engine.frontier.visits import Signals
from engine.index import bulk, reading
from engine.model import Record
from engine.policy import holds
from engine.policy.outcomes import Outcome
from engine.policy.revisit import DAY, HOUR
from engine.upkeep.rescope import remove_pages
from engine.upkeep.stores import UPKEEP, Stores

REMOVED = "removed"


def review(stores: Stores, started_at: float, due_by: float) -> Counter[str]:
    database, now = stores.database, stores.database.now()
    parts.wake_unbuilt(database)
    unfinished = sql.select(hosts.c.id).where(hosts.c.due_at <= due_by)
    waiting = (
        sql.select(proposals.c.host_id)
        .where(~proposals.c.held | (proposals.c.seen_at >= max(started_at, now - HOUR)))
        .where(proposals.c.host_id.not_in(unfinished) | (proposals.c.since < now - HOUR))
        .distinct()
    )
    counts: Counter[str] = Counter()
    for (host,) in database.rows(waiting):
        counts += _review_host(stores, host, started_at)
    return counts


def review_one(stores: Stores, host: int, key: int) -> None:
    """A submitted URL does not wait for the rest of its site."""
    if stores.database.rows(sql.select(proposals.c.id).where(proposals.c.id == key)):
        _review_host(stores, host, stores.database.now() - DAY, only=key)


def _review_host(stores: Stores, host: int, started_at: float, only: int | None = None) -> Counter[str]:
    database, config, now = stores.database, stores.config, stores.database.now()
    limits = holds.Limits(config.pardosa_hold_days * DAY, config.pardosa_retire_days * DAY, max(started_at, now - HOUR))
    lately = (urls.c.host_id == host) & (urls.c.removed_at >= max(started_at, now - DAY)) & urls.c.due_at.is_not(None)
    with database.exclusive(UPKEEP):
        ruling = holds.rule(
            _proposals(database, host),
            pages=database.scalar(sql.select(sql.func.count()).where(pages.c.host_id == host)),
            lately_removed=database.scalar(sql.select(sql.func.count()).where(lately)),
            limits=limits,
        )
        if only:
            ruling = holds.Ruling(*([key for key in keys if key == only] for keys in ruling))
        for chunk in chunks(ruling.hold):
            database.execute(proposals.update().where(proposals.c.id.in_(chunk), ~proposals.c.held).values(held=True))
        return _apply(stores, ruling.apply)


def confirm(stores: Stores, host: int) -> Counter[str]:
    """The operator's word: everything held for the host goes ahead."""
    held = sql.select(proposals.c.id).where(proposals.c.host_id == host, proposals.c.held)
    with stores.database.exclusive(UPKEEP):
        return _apply(stores, [key for (key,) in stores.database.rows(held)])


def _proposals(database: Database, host: int) -> list[holds.Proposal]:
    gist = sql.case((proposals.c.record.is_not(None), pages.c.gist))
    query = (
        sql.select(proposals.c.id, gist, urls.c.target_id, proposals.c.since, proposals.c.seen_at, proposals.c.held)
        .join(urls, urls.c.id == proposals.c.id)
        .join(pages, pages.c.id == proposals.c.id)
        .where(proposals.c.host_id == host)
    )
    return [
        holds.Proposal(key, gist, redirects.end_of(database, target) if target else None, *rest)
        for key, gist, target, *rest in database.rows(query)
    ]


def _apply(stores: Stores, ids: Sequence[int]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for chunk in chunks(ids, 200):
        query = sql.select(proposals.c.id, urls.c.url, proposals.c.record, pages.c.merged_into)
        query = query.join(urls, urls.c.id == proposals.c.id).join(pages, pages.c.id == proposals.c.id)
        rows = stores.database.rows(query.where(proposals.c.id.in_(chunk)))
        remove_pages(stores, [(row.id, row.url) for row in rows if row.record is None])
        rewrites = {row.id: msgspec.msgpack.decode(row.record, type=Record) for row in rows if row.record}
        counts += Counter({REMOVED: sum(row.record is None and row.merged_into is None for row in rows)})
        counts += _rewrite(stores, rewrites)
    if ids:
        reading.refresh(stores.cluster, stores.cluster.index)
    return counts


def _rewrite(stores: Stores, records: dict[int, Record]) -> Counter[str]:
    database = stores.database
    signals = copies.load_signals(database, records)
    items = [bulk.put(stores.cluster.index, signals.get(key, Signals()).onto(it)) for key, it in records.items()]
    counts: Counter[str] = Counter()
    answers = stores.writer.write(items)
    with database.write() as connection:
        for (key, record), answer in zip(records.items(), answers, strict=True):
            # A visit that has come meanwhile has replaced the proposal, and that one stays.
            same = (pages.c.id == key) & (pages.c.version == record.version)
            change = {"digest": None} if answer.refusal else {"merged_into": None}
            if connection.execute(pages.update().where(same).values(change)).rowcount:
                connection.execute(proposals.delete().where(proposals.c.id == key))
            if answer.refusal:
                refusal = {"outcome": Outcome.REJECTED, "detail": answer.refusal, "etag": None, "last_modified": None}
                connection.execute(urls.update().where(urls.c.id == key).values(**refusal, body_hash=None))
            counts[str(Outcome.REJECTED if answer.refusal else Outcome.CHANGED)] += 1
        copies.release_duplicates(connection, records)
        copies.mark_stale(connection)
    return counts
