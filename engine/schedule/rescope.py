"""Applies a changed scope to the URLs already known. Only hosts whose rules have changed are read."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sql

from engine import urls as url_identity
from engine.dedup.folding import unfold
from engine.frontier import copies, discovery, parts, queue
from engine.frontier import hosts as leases
from engine.frontier.database import Database, Row, chunks
from engine.frontier.discovery import Sightings, discovery_for
from engine.frontier.tables import hosts, pages, urls
from engine.index import bulk
from engine.outcomes import OUTSIDE, Disposition, Outcome
from engine.plurals import counted
from engine.schedule import order
from engine.schedule.scope import Admission, DiscoveredUrl, Role, Scope, Seed
from engine.sources import records
from engine.stores import MAINTENANCE, Stores
from engine.visits.recipe import reading_rules

_APPLIED = "applied scope"
_NOT_BY_SCOPE = (Outcome.IMAGE, Outcome.NOFOLLOW, Outcome.TRAP)
_BY_KEY = urls.update().where(urls.c.id == sql.bindparam("key"))


class _Rules(NamedTuple):
    seeds: tuple[Seed, ...]
    bans: tuple[str, ...]
    limits: tuple[int, int]


def rescope(database: Database, admission: Admission) -> None:
    rules = _Rules(admission.scope.seeds, admission.scope.bans, (admission.depth_limit, admission.length_limit))
    stored = database.fact(_APPLIED)
    before = msgspec.json.decode(stored, type=_Rules) if stored else rules
    if stored and before == rules:
        return
    old_scope = Scope(before.seeds)
    roots = {root for seed in admission.scope.seeds for root in seed.roots()}
    for batch in _affected(database, before, rules):
        _apply(database, admission, old_scope, roots, batch)
    changed = set(before.seeds) ^ set(rules.seeds)
    rescope_guests(database, admission, rebuild={url_identity.authority(seed.url) for seed in changed})
    with database.write() as connection:
        database.set_fact(connection, _APPLIED, msgspec.json.encode(rules).decode())


def sweep(stores: Stores, why: str = "that the scope no longer covers") -> int:
    """Takes the pages of refused URLs out of the index, after saying how many."""
    refused = urls.c.due_at.is_(None) & urls.c.outcome.in_(OUTSIDE)
    query = sql.select(pages.c.id, urls.c.url).join(urls, urls.c.id == pages.c.id).where(refused)
    indexed = query.where(pages.c.merged_into.is_(None)).with_only_columns(sql.func.count())
    if not stores.database.rows(query.limit(1)):
        return 0
    with stores.database.exclusive(MAINTENANCE):
        if count := int(stores.database.scalar(indexed)):
            stores.say(f"Removing {counted(count, 'page')} {why}.")
        if copied := unfold(stores, copies.folded_into_refused(stores.database)):
            stores.say(f"The text of {len(copied):,} of them stays in the index at another URL, such as {copied[0]}")
        for batch in stores.database.scan(query):
            version = round(stores.database.now() * 1000)
            stores.writer.write([bulk.delete(stores.cluster.index, row.url, version) for row in batch])
            copies.removed(stores.database, [row.id for row in batch])
    return count


def _affected(database: Database, before: _Rules, rules: _Rules) -> Iterator[Sequence[Row]]:
    roots = {root for seed in set(before.seeds) ^ set(rules.seeds) for root in seed.roots()}
    roots |= {url_identity.authority(ban) for ban in set(before.bans) ^ set(rules.bans)}
    columns = (urls.c[name] for name in ("id", "url", "role", "depth", "hops", "due_at", "outcome", "visited_at"))
    query = sql.select(*columns, hosts.c.root).outerjoin(hosts, hosts.c.id == urls.c.host_id)
    query = query.where(urls.c.via.is_(None))
    if before.limits != rules.limits or any(root.startswith("*") for root in roots):
        yield from database.scan(query)
        return
    for names in chunks(roots):
        serving = [key for (key,) in database.rows(sql.select(hosts.c.id).where(hosts.c.root.in_(names)))]
        yield from database.stream(query.where(urls.c.host_id.in_({*map(leases.host_id, names), *serving})))


def _apply(database: Database, admission: Admission, old_scope: Scope, roots: set[str], batch: Sequence[Row]) -> None:
    admitted, reread = Sightings(admission), []
    refused: list[dict[str, Any]] = []
    for row in batch:
        if row.due_at is None and row.outcome in _NOT_BY_SCOPE and not admission.scope.is_banned(row.url):
            continue
        found = DiscoveredUrl(
            row.url, row.depth, role=Role(row.role), hops=row.hops, root=row.root if row.root in roots else None
        )
        refusal = admission.refusal(found)
        if refusal is None:
            if row.due_at is None:
                admitted.add(row.id, found)
            elif _reading_rules(old_scope, row.url) not in (None, _reading_rules(admission.scope, row.url)):
                reread.append(row.id)
        elif _is_news(row, refusal):
            refused.append({"key": row.id, "due_at": None, "outcome": str(refusal.outcome), "detail": refusal.detail})
    with database.write() as connection:
        discovery_for(database).store(connection, admitted)
        if refused:
            connection.execute(urls.update().where(urls.c.id == sql.bindparam("key")), refused)
            parts.drop_sources(connection, [row["key"] for row in refused])
            copies.mark_stale(connection)
        queue.bring_forward(connection, urls.c.id.in_(reread))


def _is_news(row: Row, refusal: Disposition) -> bool:
    if row.outcome == Outcome.ORPHAN:
        return refusal.outcome in (Outcome.BANNED, Outcome.EXCLUDED)
    # A lower limit is about how far this crawl goes, and takes no page out.
    return row.outcome != refusal.outcome and (refusal.outcome in OUTSIDE or not row.visited_at)


def _reading_rules(scope: Scope, url: str) -> tuple[object, ...] | None:
    seed = scope.decide(url)
    return reading_rules(seed) if isinstance(seed, Seed) else None


def rescope_guests(database: Database, admission: Admission, *, rebuild: set[str]) -> None:
    """`rebuild` holds the hosts whose rules have changed, which may bear on privacy and on a record's files."""
    query = sql.select(urls.c.id, urls.c.url, urls.c.via, urls.c.host_id, urls.c.due_at, urls.c.depth)
    for batch in database.scan(query.where(urls.c.via.is_not(None))):
        changes: list[dict[str, Any]] = []
        settling = []
        for row in batch:
            if _is_a_page_in_scope(admission, row.url, row.via):
                settling.append(row)
                continue
            refusal = admission.refusal_of_guest(row.url, row.via)
            if refusal and row.due_at is not None:
                changes.append(
                    {"key": row.id, "due_at": None, "outcome": str(refusal.outcome), "detail": refusal.detail}
                )
            elif not refusal and (row.due_at is None or url_identity.authority(row.via) in rebuild):
                changes.append({"key": row.id, "due_at": order.BUILD, "outcome": str(Outcome.QUEUED), "detail": ""})
        with database.write() as connection:
            if changes:
                connection.execute(_BY_KEY, changes)
                leases.wake(connection, hosts.c.id.in_({row.host_id for row in batch}))
                copies.mark_stale(connection)
            if settling:
                homes = ((row.id, leases.host_id(url_identity.authority(row.url))) for row in settling)
                connection.execute(
                    _BY_KEY, [{"key": key, "via": None, "due_at": None, "host_id": home} for key, home in homes]
                )
                sightings = discovery.Sightings(admission, (DiscoveredUrl(row.url, row.depth) for row in settling))
                discovery.discovery_for(database).store(connection, sightings)
                parts.touch(connection, [row.id for row in settling])


def _is_a_page_in_scope(admission: Admission, url: str, via: str) -> bool:
    is_inside = url.startswith((f"{via}?", f"{via}&"))
    return not is_inside and not records.is_resolver(url) and admission.refusal(DiscoveredUrl(url)) is None
