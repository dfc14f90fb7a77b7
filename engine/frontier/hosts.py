"""Host leases. Only the run that holds a host's lease fetches from it, so one clock keeps its delay."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sql

from engine import urls as url_identity
from engine.frontier import runs
from engine.frontier.database import Database, Row
from engine.frontier.tables import hosts, profiles, robots, urls
from engine.policy.order import URGENT, host_turn

# The roots of the sites that a run crawls, or None for all. Submitted URLs are taken wherever they are.
Focus = Collection[str] | None


@dataclass(frozen=True, slots=True)
class Lease:
    id: int
    name: str
    root: str
    next_allowed_at: float
    crawl_delay: float
    missing_gist: int | None
    barren: dict[str, int] | None
    taken_over: bool  # Its last holder died, perhaps just after a request.


def host_id(authority: str) -> int:
    return url_identity.key(authority)


def within(focus: Focus) -> sql.ColumnElement[bool]:
    return sql.true() if focus is None else hosts.c.name.in_(focus) | hosts.c.root.in_(focus)


def claim(database: Database, run: runs.Run, focus: Focus, due_by: float, limit: int) -> list[Lease]:
    """Leases up to `limit` due hosts, and any with a submitted URL."""
    alive = {run.id, *(other.id for other in runs.living(database, besides=run))}
    free = sql.select(hosts).where(hosts.c.run_id.is_(None) | hosts.c.run_id.not_in(alive))
    due = free.where(hosts.c.due_at <= due_by, within(focus)).order_by(hosts.c.due_at).limit(limit)
    urgent = free.where(hosts.c.due_at == URGENT).limit(100)
    if not database.rows(due.limit(min(limit, 1))) and not database.rows(urgent):
        return []
    with database.write() as connection:
        found = {
            row.id: row
            for query in (urgent, due)
            for row in connection.execute(query.with_for_update(skip_locked=True))
        }
        connection.execute(hosts.update().where(hosts.c.id.in_(found)).values(run_id=run.id))
    return [_lease(row) for row in found.values()]


def release(database: Database, run: runs.Run, host: int, due_by: float, not_before: float, **columns: Any) -> None:
    mine = (hosts.c.id == host) & (hosts.c.run_id == run.id)
    with database.write() as connection:
        # The update comes first to lock the row, so a URL that another run adds meanwhile is not overlooked.
        if connection.execute(hosts.update().where(mine).values(run_id=None, **columns)).rowcount:
            first = connection.scalar(
                sql.select(sql.func.min(urls.c.due_at)).where(urls.c.host_id == host, urls.c.due_at.is_not(None))
            )
            due_at = None if first is None else max(first if first > due_by else host_turn(first), not_before)
            connection.execute(hosts.update().where(hosts.c.id == host).values(due_at=due_at))


def note(database: Database, host: int, **columns: Any) -> None:
    database.execute(hosts.update().where(hosts.c.id == host).values(**columns))


def take_urgent(database: Database, run: runs.Run) -> Sequence[int]:
    """The hosts of this run to which a URL has been submitted since the last call."""
    flagged = (hosts.c.due_at == URGENT) & (hosts.c.run_id == run.id)
    if not database.rows(sql.select(hosts.c.id).where(flagged)):
        return []
    with database.write() as connection:
        return connection.scalars(hosts.update().where(flagged).values(due_at=1).returning(hosts.c.id)).all()


def count_with_others(database: Database, run: runs.Run, focus: Focus) -> int:
    """Hosts that other runs are working on. They may yet bring links, or die."""
    others = sql.select(sql.func.count()).where(hosts.c.run_id.is_not(None), hosts.c.run_id != run.id, within(focus))
    return int(
        database.scalar(others.where(hosts.c.run_id.in_([other.id for other in runs.living(database, besides=run)])))
    )


def wake(connection: sql.Connection, which: sql.ColumnElement[bool], url_due_at: float = 1.0) -> None:
    due_at = host_turn(url_due_at)
    later = hosts.c.due_at.is_(None) | (hosts.c.due_at > due_at)
    connection.execute(hosts.update().where(which, later).values(due_at=due_at))


def load_profile(database: Database, host: int) -> bytes | None:
    profile: bytes | None = database.scalar(sql.select(profiles.c.profile).where(profiles.c.host_id == host))
    return profile


def save_profile(database: Database, host: int, profile: bytes) -> None:
    with database.write() as connection:
        database.upsert(connection, profiles, [{"host_id": host, "profile": profile}])


def load_robots(database: Database, origin: str) -> Row | None:
    return next(iter(database.rows(sql.select(robots).where(robots.c.origin == origin))), None)


def save_robots(database: Database, origin: str, body: bytes, delay: float) -> None:
    with database.write() as connection:
        database.upsert(connection, robots, [{"origin": origin, "body": body, "fetched_at": database.now()}])
        host = host_id(url_identity.authority(origin))
        connection.execute(hosts.update().where(hosts.c.id == host).values(crawl_delay=delay))


def renew(database: Database, run: runs.Run) -> set[int]:
    """Extends the run's leases, and returns the hosts that it still holds."""
    with database.write() as connection:
        alive_until = run.renew(connection)
        held = set(connection.scalars(sql.select(hosts.c.id).where(hosts.c.run_id == run.id)))
    run.alive_until = alive_until
    return held


def any_due(database: Database, focus: Focus, due_by: float) -> bool:
    return bool(database.rows(sql.select(hosts.c.id).where(hosts.c.due_at <= due_by, within(focus)).limit(1)))


def _lease(row: Row) -> Lease:
    kept = (row.next_allowed_at, row.crawl_delay, row.missing_gist, row.barren)
    return Lease(row.id, row.name, row.root, *kept, taken_over=row.run_id is not None)
