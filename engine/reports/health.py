"""The health of each site: what it has in the index, what waits, what fails, and what is held."""

from collections import Counter, defaultdict
from datetime import datetime

import sqlalchemy as sql
from msgspec import Struct

from engine import urls as url_identity
from engine.frontier import hosts as leases
from engine.frontier import seeds
from engine.frontier.database import Database, Row
from engine.frontier.tables import hosts, pages, proposals, urls
from engine.outcomes import BROKEN, FAILED, GOOD, NEEDS_JAVASCRIPT, OUTAGES, SHUT_OUT, Disposition, Outcome
from engine.reports.why import moment
from engine.schedule.politeness import PATIENCE
from engine.schedule.scope import Role, Scope


class SiteHealth(Struct, frozen=True, kw_only=True):
    site: str
    state: str  # ok, new, failing, blocked, forbidden, held, waiting, paused or removed.
    note: str
    pages: int
    duplicates: int
    queued: int
    errors: int
    blocks: int
    broken: int
    held: int
    need_javascript: int
    last_visit_at: datetime | None
    outcomes: dict[str, int]


class HeldChange(Struct, frozen=True):
    url: str
    change: str  # "remove" or "overwrite".
    reason: str
    since: datetime


def site_health(database: Database, site: str | None = None) -> list[SiteHealth]:
    now, scope = database.now(), seeds.load_scope(database)
    by_outcome = sql.select(
        urls.c.host_id,
        urls.c.outcome,
        sql.func.count().label("total"),
        sql.func.count().filter(urls.c.due_at <= now).label("due"),
        sql.func.count().filter(urls.c.detail.contains(NEEDS_JAVASCRIPT)).label("scripted"),
        sql.func.count().filter(urls.c.failing_since.is_not(None)).label("failing"),
        sql.func.max(urls.c.visited_at).label("last"),
        sql.func.max(urls.c.detail).label("example"),
    ).where(urls.c.role != Role.GUESS, on_site(urls, site), urls.c.host_id.in_(sql.select(hosts.c.id)))
    groups: dict[int, list[Row]] = defaultdict(list)
    for row in database.rows(by_outcome.group_by(urls.c.host_id, urls.c.outcome)):
        groups[row.host_id].append(row)
    indexed = _count(database, pages, pages.c.merged_into.is_(None) & on_site(pages, site))
    folded = _count(database, pages, pages.c.merged_into.is_not(None) & on_site(pages, site))
    held = _count(database, proposals, proposals.c.held & on_site(proposals, site))
    found = []
    for host in database.rows(
        sql.select(hosts).where(hosts.c.name == site if site else sql.true()).order_by(hosts.c.name)
    ):
        rows = groups[host.id]
        outcomes = {row.outcome: row.total for row in rows}
        state, note = _state(scope, host, rows, held[host.id], now)
        last = max((row.last for row in rows if row.last), default=None)
        health = SiteHealth(
            site=host.name,
            state=state,
            note=note,
            pages=indexed[host.id],
            duplicates=folded[host.id],
            queued=sum(row.due for row in rows),
            errors=sum(outcomes.get(each, 0) for each in FAILED - SHUT_OUT),
            blocks=sum(outcomes.get(each, 0) for each in SHUT_OUT),
            broken=sum(outcomes.get(each, 0) for each in BROKEN),
            held=held[host.id],
            need_javascript=sum(row.scripted for row in rows),
            last_visit_at=moment(last) if last else None,
            outcomes=outcomes,
        )
        found.append(health)
    return found


def held_changes(database: Database, site: str | None = None) -> list[HeldChange]:
    query = sql.select(urls.c.url, proposals.c.record.is_(None), proposals.c.reason, proposals.c.since)
    query = query.join(urls, urls.c.id == proposals.c.id).where(proposals.c.held, on_site(proposals, site))
    return [
        HeldChange(url, "remove" if is_removal else "overwrite", reason, moment(since))
        for url, is_removal, reason, since in database.rows(query.order_by(urls.c.url))
    ]


def site_named(text: str) -> str:
    """A site is known by its host, with the port unless that is the default."""
    return url_identity.authority(url_identity.from_typed(text) or f"http://{text}/")


def _state(scope: Scope, host: Row, rows: list[Row], held: int, now: float) -> tuple[str, str]:
    if scope.is_banned(f"http://{host.name}/*"):
        return "removed", "taken out by `pardosa remove`"
    if (on_host := scope.seeds_on(host.name)) and all(seed.paused for seed in on_host):
        return "paused", "pardosa.toml no longer lists it"
    if held:
        return "held", f"{held:,} pages would go or be overwritten; `pardosa confirm {host.name}` applies that"
    if host.next_allowed_at > now + PATIENCE / 2:
        return "waiting", f"it has asked us to wait until {moment(host.next_allowed_at):%Y-%m-%d %H:%M} UTC"
    good = sum(row.total for row in rows if row.outcome in GOOD)
    trouble = [row for row in rows if row.outcome in OUTAGES or (row.outcome == Outcome.REDIRECTED and row.failing)]
    if trouble and sum(row.failing for row in trouble) >= good:
        worst = max(trouble, key=lambda row: row.failing)
        blocked = worst.outcome in SHUT_OUT or worst.outcome == Outcome.REDIRECTED
        return "blocked" if blocked else "failing", f"failing with {Disposition(Outcome(worst.outcome), worst.example)}"
    if good:
        scripted = sum(row.scripted for row in rows)
        return "ok", f"{scripted:,} of its pages seem to need JavaScript" if scripted else ""
    if any(row.outcome == Outcome.ROBOTS for row in rows):
        return "forbidden", "robots.txt forbids it"
    if missing := next((row for row in rows if row.outcome in BROKEN | FAILED), None):
        return "failing", f"no page so far: {Disposition(Outcome(missing.outcome), missing.example)}"
    return ("ok", "") if any(row.last for row in rows) else ("new", "not visited yet")


def on_site(table: sql.Table, site: str | None) -> sql.ColumnElement[bool]:
    return table.c.host_id == leases.host_id(site) if site else sql.true()


def _count(database: Database, table: sql.Table, which: sql.ColumnElement[bool]) -> Counter[int]:
    query = sql.select(table.c.host_id, sql.func.count()).where(which).group_by(table.c.host_id)
    return Counter({host: count for host, count in database.rows(query)})  # noqa: C416
