"""What `pardosa why` shows: everything that is known of one URL, fetched or not."""

from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct

from engine.errors import PardosaError
from engine.frontier import crawl_results, hosts, indexed_pages, link_store, lookups, seeds
from engine.frontier.database import Database
from engine.frontier.lookups import StoredUrl
from engine.frontier.queue import NAME_ONLY
from engine.frontier.verdicts import LINK_FARM
from engine.index import reading
from engine.outcomes import GOOD, MISSING, VERDICTS, Disposition, Outcome
from engine.schedule import traps
from engine.schedule.robots import Robots
from engine.schedule.scope import Scope, Seed
from engine.stores import Stores
from pipelines import urls as url_identity
from pipelines.model import Record

_MAX_LISTED = 20
_OVERRULE = " If that is wrong, name it in its site's `honest` patterns."


class Fetch(Struct, frozen=True):
    at: datetime
    outcome: str
    detail: str


class UrlReport(Struct, frozen=True, kw_only=True):
    url: str
    summary: str
    seen: bool
    in_index: bool | None  # None if the cluster did not answer.
    scope: str
    robots: str
    outcome: str | None = None
    detail: str = ""
    depth: int | None = None
    found_on: str | None = None
    linked_from: list[str] = []
    linked_from_count: int = 0
    redirects_to: str | None = None
    merged_into: str | None = None
    duplicates: list[str] = []
    demoted_for: list[str] = []
    pending: str | None = None  # A removal or a rewrite that waits for review, or is held.
    next_due_at: datetime | None = None
    history: list[Fetch] = []


def explain(stores: Stores, typed: str) -> UrlReport:
    database, scope = stores.database, seeds.load_scope(stores.database)
    url = likeliest(database, scope, typed)
    key = url_identity.key(url)
    record, in_index = None, None
    with suppress(PardosaError):
        record = reading.records(stores.cluster, [url]).get(url)
        in_index = record is not None
    decision, robots = scope.decide(url), _robots(database, scope, url)
    rules = (
        f"in scope of the seed {decision.url} (scope {decision.scope})" if isinstance(decision, Seed) else str(decision)
    )
    row = next(iter(lookups.redirect_chain(database, key)), None)
    if row and row.via:
        rules, robots = f"supplied by {row.via}, whose scope it shares", "it is never requested"
    if row is None:
        prospect = _prospect(scope.action_refusal(url) or decision, robots, url)
        summary = f"Never seen: no crawled page or sitemap links to it. {prospect}"
        return UrlReport(url=url, summary=summary, seen=False, in_index=in_index, scope=rules, robots=robots)
    related = (row.referrer_id, row.target_id, row.merged_into)
    names = dict[int | None, str](lookups.addresses(database, {*filter(None, related)}).items())
    holders = link_store.holders(database, [key], _MAX_LISTED).get(key, link_store.Holders(0, []))
    pending = _pending(database, key)
    return UrlReport(
        url=url,
        summary=_summary(row, names.get(row.merged_into), in_index, pending),
        seen=True,
        in_index=in_index,
        scope=rules,
        robots=robots,
        outcome=row.outcome,
        detail=row.detail,
        depth=row.depth,
        found_on=names.get(row.referrer_id),
        linked_from=holders.first,
        linked_from_count=holders.total,
        redirects_to=None if row.outcome == Outcome.ATTACHMENT else names.get(row.target_id),
        merged_into=names.get(row.target_id if row.outcome == Outcome.ATTACHMENT else row.merged_into),
        duplicates=indexed_pages.duplicate_urls(database, [key], _MAX_LISTED).get(key, []),
        demoted_for=_demotions(record),
        pending=pending,
        next_due_at=moment(max(row.due_at or 0, database.now())) if row.admitted else None,
        history=[Fetch(moment(at), outcome, detail) for at, outcome, detail in crawl_results.history(row.history)],
    )


def likeliest(database: Database, scope: Scope, typed: str) -> str:
    """A URL typed without its scheme gets the one under which it, or its site, is known."""
    spelled = [typed] if url_identity.has_scheme(typed) else [typed, f"http://{typed.strip()}"]
    candidates = [url_identity.identity(url) for url in map(url_identity.from_typed, spelled) if url]
    if not candidates:
        raise PardosaError(f"'{typed}' is not a URL that can be crawled")
    known = lookups.addresses(database, [url_identity.key(url) for url in candidates]).values()
    origins = {url_identity.origin(start) for start in scope.starts}
    return max(candidates, key=lambda url: (url in known, url_identity.origin(url) in origins))


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), UTC)


def _summary(row: StoredUrl, merged_into: str | None, in_index: bool | None, pending: str | None) -> str:
    result = row.result
    if merged_into:
        return f"A duplicate: it is in the index as {merged_into}"
    if row.outcome == Outcome.ATTACHMENT:
        return f"Part of a record: its text is in the index under {row.detail}"
    if row.version is None:
        if row.outcome == Outcome.QUEUED:
            return "Not in the index yet: it is waiting in the queue" + (f", {row.detail}." if row.detail else ".")
        return f"{'Removed from' if row.removed_at else 'Not in'} the index: {result}." + _OVERRULE * (
            row.outcome in VERDICTS
        )
    if in_index is False:
        return "It was indexed, but the index has lost it. The next crawl brings it back."
    if pending:
        return f"In the index for now. {pending}"
    if row.outcome in GOOD:
        return "In the index."
    if row.outcome == Outcome.UNREADABLE and row.digest == NAME_ONLY:
        return f"In the index by its name alone: {result}."
    return f"In the index as last read. Since then: {result}." + " Once more, and it goes." * (row.outcome in MISSING)


def _pending(database: Database, key: int) -> str | None:
    if (pending := lookups.pending_change(database, key)) is None:
        return None
    change = f"Its removal ({pending.reason})" if pending.is_removal else "Its new text"
    return (
        f"{change} is held: see `pardosa status`." if pending.held else f"{change} waits for its site's crawl to end."
    )


def _robots(database: Database, scope: Scope, url: str) -> str:
    stored = hosts.load_robots(database, url_identity.origin(url))
    if stored is None:
        return "not read yet"
    return "allowed" if Robots(stored.body).allows(url) or scope.is_harvested(url) else "forbidden"


def _prospect(decision: Seed | Disposition, robots: str, url: str) -> str:
    if isinstance(decision, Disposition):
        return f"It would be refused: {decision}."
    if robots == "forbidden":
        return "It is in scope, but robots.txt forbids it."
    if (reason := traps.malformed(url)) and not decision.calls_honest(url):
        return f"It would be taken for a trap: {reason}."
    return "It is in scope, and `pardosa submit` adds it."


def _demotions(record: Record | None) -> list[str]:
    return [*record.spam, *[LINK_FARM] * record.link_farm] if record else []
