"""Found URLs are queued, or refused with a reason. A later, better sighting admits a refused one."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import sqlalchemy as sql

from engine import urls as url_identity
from engine.frontier import hosts as leases
from engine.frontier import links, queue
from engine.frontier.database import Database, changed_by, chunks, rerun_on_conflict
from engine.frontier.prepared import Prepared
from engine.frontier.tables import hosts, outlinks, urls
from engine.model import LinkKind
from engine.outcomes import Outcome
from engine.schedule import order
from engine.schedule.scope import Admission, DiscoveredUrl

_STORED_LENGTH = 8000


class Sightings:
    """The URLs that one transaction has found, merged so that each costs one row."""

    def __init__(self, admission: Admission, found: Iterable[DiscoveredUrl] = ()) -> None:
        self._admission = admission
        self.rows: dict[int, dict[str, Any]] = {}
        self.hosts: dict[int, dict[str, Any]] = {}
        for each in found:
            self.add(url_identity.key(each.address), each)

    def add(self, key: int, found: DiscoveredUrl) -> None:
        row = self.rows.get(key)
        if (
            row is None
            or row["due_at"] is None
            or found.due_at is not None
            or found.listed_at
            or found.role
            or found.request
        ):
            earlier, row = row, self._row(key, found)
            if earlier is None or row["due_at"] is not None:
                self.rows[key] = row
            self.rows[key]["request"] = found.request or (earlier and earlier["request"])
        elif found.link is LinkKind.FOLLOW:
            row["inlinks"] += 1
            row["depth"] = min(row["depth"], found.depth)
            row["doubtful"] &= found.doubtful
            row["address"] = None if found.address == row["url"] else row["address"]
            row["due_at"] = min(row["due_at"], 1 + row["cost"] / row["inlinks"])

    def _row(self, key: int, found: DiscoveredUrl) -> dict[str, Any]:
        url = url_identity.identity(found.address)
        authority = url_identity.authority(url)
        host = leases.host_id(authority)
        refusal = self._admission.refusal(found)
        cost, due_at = 0.0, None
        if refusal is None:
            cost = order.cost(url)
            due_at = 1 + cost if found.due_at is None else found.due_at
            if host not in self.hosts or due_at == order.URGENT:
                root = self._admission.scope.root_of(authority) or found.root
                self.hosts[host] = {"id": host, "name": authority, "root": root, "due_at": order.host_turn(due_at)}
        return {
            "id": key,
            "host_id": host,
            "url": url[:_STORED_LENGTH],
            "address": None if found.address == url else found.address[:_STORED_LENGTH],
            "role": int(found.role),
            "depth": found.depth,
            "hops": found.hops,
            "inlinks": 1,
            "referrer_id": found.referrer_id,
            "doubtful": found.doubtful,
            "listed_at": found.listed_at,
            "due_at": due_at,
            "outcome": str(refusal.outcome if refusal else Outcome.QUEUED),
            "detail": refusal.detail if refusal else "",
            "request": found.request,
            "cost": cost,
        }


class Discovery:
    def __init__(self, database: Database) -> None:
        self._upsert_url = Prepared(_url_upsert(database))
        insert = database.insert(hosts)
        sooner = hosts.c.due_at.is_(None) | (hosts.c.due_at > insert.excluded.due_at)
        changes = {"due_at": insert.excluded.due_at, "root": insert.excluded.root}
        self._upsert_host = insert.on_conflict_do_update(index_elements=[hosts.c.id], set_=changes, where=sooner)

    def store(self, connection: sql.Connection, sightings: Sightings, depth_limit: int = 0) -> None:
        rows = [sightings.rows[key] for key in sorted(sightings.rows)]
        if not rows:
            return
        nearer = _now_nearer(connection, rows) if depth_limit else {}
        _note_lastmod(connection, [row for row in rows if row["listed_at"]])
        self._upsert_url.execute(connection, rows)
        if sightings.hosts:
            connection.execute(self._upsert_host, [sightings.hosts[key] for key in sorted(sightings.hosts)])
        _pass_depth_on(connection, nearer, depth_limit)


def offer(database: Database, admission: Admission, found: Iterable[DiscoveredUrl]) -> None:
    for chunk in chunks(found):
        _offer(database, Sightings(admission, chunk))


@rerun_on_conflict
def _offer(database: Database, sightings: Sightings) -> None:
    with database.write(alone=False) as connection:
        discovery_for(database).store(connection, sightings)


# Its statements take longer to compile than to run for a small batch, so all callers share one.
discovery_for = lru_cache(maxsize=1)(Discovery)


def _url_upsert(database: Database) -> sql.Insert:
    insert = database.insert(urls)
    new, old = insert.excluded, urls.c
    ranked = 1 + sql.bindparam("cost", type_=sql.Double) / (old.inlinks + new.inlinks)
    due_at = sql.case(
        (new.due_at.is_(None), old.due_at),
        (old.due_at.is_(None) | (new.due_at == order.URGENT), new.due_at),
        (old.visited_at.is_not(None) | (old.due_at < 1), old.due_at),
        (new.due_at < 1, new.due_at),
        else_=ranked,
    )
    admitted = old.due_at.is_(None) & new.due_at.is_not(None)
    changes = {
        "due_at": due_at,
        "inlinks": old.inlinks + new.inlinks,
        "request": sql.func.coalesce(new.request, old.request),
        "depth": sql.case((admitted | (new.depth < old.depth), new.depth), else_=old.depth),
        "doubtful": sql.case((admitted, new.doubtful), else_=old.doubtful & new.doubtful),
        "address": sql.case((old.visited_at.is_not(None) | new.address.is_not(None), old.address)),
        "role": sql.case((admitted | (new.role == 1), new.role), else_=old.role),
        **{name: sql.case((admitted, new[name]), else_=old[name]) for name in ("outcome", "detail", "hops")},
    }
    news = old.visited_at.is_(None) | old.due_at.is_(None) | (new.depth < old.depth) | (new.due_at == order.URGENT)
    wanted = new.due_at.is_not(None) | (new.outcome == str(Outcome.TOO_DEEP))
    return insert.on_conflict_do_update(index_elements=[old.id], set_=changes, where=wanted & news)


def _note_lastmod(connection: sql.Connection, rows: list[dict[str, Any]]) -> None:
    """A newer lastmod brings a visit forward. An old one never puts a visit off."""
    for chunk in chunks(rows):
        listed = {row["id"]: row["listed_at"] for row in chunk}
        known = sql.select(urls.c.id, urls.c.listed_at, urls.c.visited_at).where(urls.c.id.in_(listed))
        moved = [row for row in connection.execute(known) if row.listed_at != listed[row.id]]
        if moved:
            update = urls.update().where(urls.c.id == sql.bindparam("key"))
            connection.execute(update, [{"key": row.id, "listed_at": listed[row.id]} for row in moved])
            stale = [row.id for row in moved if row.visited_at and listed[row.id] > (row.listed_at or row.visited_at)]
            queue.bring_forward(connection, urls.c.id.in_(stale), 1.0)


def _now_nearer(connection: sql.Connection, rows: list[dict[str, Any]]) -> dict[int, int]:
    depths = {row["id"]: row["depth"] for row in rows if row["due_at"] is not None}
    visited = sql.select(urls.c.id, urls.c.depth).where(urls.c.visited_at.is_not(None))
    known = (row for chunk in chunks(depths) for row in connection.execute(visited.where(urls.c.id.in_(chunk))))
    return {key: depths[key] for key, depth in known if depths[key] < depth}


def _pass_depth_on(connection: sql.Connection, nearer: dict[int, int], depth_limit: int) -> None:
    """When a shorter way to a visited page turns up, all below it move up too, so crawl order never decides depth."""
    while nearer:
        key, depth = nearer.popitem()
        stored = connection.execute(sql.select(outlinks).where(outlinks.c.id == key)).first()
        for chunk in chunks(links.followed(stored) if stored and depth < depth_limit else ()):
            deeper = urls.c.id.in_(chunk) & (urls.c.depth > depth + 1)
            moved = changed_by(connection, urls.update().where(deeper).values(depth=depth + 1), urls.c.id)
            nearer |= dict.fromkeys(moved, depth + 1)
            freed = urls.c.id.in_(moved) & (urls.c.outcome == Outcome.TOO_DEEP)
            connection.execute(urls.update().where(freed).values(due_at=1.0, outcome=Outcome.QUEUED, detail=""))
            leases.wake(connection, hosts.c.id.in_(sql.select(urls.c.host_id).where(urls.c.id.in_(moved))))
