"""What happens before Scrapy starts and after it stops."""

import resource
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, get_args

import sqlalchemy as sql

from engine.config import ScopeName
from engine.crawl import seeding
from engine.crawl.context import Crawl
from engine.crawl.tunnel import Proxy
from engine.errors import PardosaError
from engine.frontier import discovery, queue, redirects, runs
from engine.frontier.runs import Run
from engine.frontier.tables import urls
from engine.index import reading
from engine.policy.admission import Found
from engine.policy.order import FIRST
from engine.policy.outcomes import Outcome
from engine.upkeep import settle
from engine.upkeep.privacy import hide_unpublished
from engine.upkeep.reconcile import reconcile
from engine.upkeep.rescope import rescope, sweep
from engine.upkeep.review import REMOVED
from engine.upkeep.stores import UPKEEP, Stores

_ENTERED = "entered scope"
_WORKING = (Outcome.ADDED, Outcome.CHANGED, Outcome.UNCHANGED, Outcome.LISTING)


class Request(NamedTuple):
    """What the operator asked for."""

    seeds: Sequence[str] = ()
    scope: str | None = None
    revisit: str = "due"
    forever: bool = False


def begin(stores: Stores, request: Request) -> tuple[Crawl, list[str]]:
    """Returns the crawl, and the seeds that the command named."""
    if request.scope not in (None, *get_args(ScopeName)):
        raise PardosaError(f"scope is one of {', '.join(get_args(ScopeName))}, not '{request.scope}'")
    if request.revisit not in ("due", "all"):
        raise PardosaError(f"revisit is due or all, not '{request.revisit}'")
    Proxy.of(stores.config)  # A mistake in it is reported now, not once for each URL.
    database = stores.database
    if stores.config.uses_local_node and any(map(runs.is_elsewhere, runs.living(database))):
        raise PardosaError("another machine is working on this crawl. Give both one cluster in ELASTICSEARCH_SERVERS")
    named = seeding.update(stores, request.seeds, request.scope)
    with database.exclusive(UPKEEP):
        compared = reconcile(stores)
    crawl = Crawl(stores, Run(database, "crawl"), frozenset(named) if request.seeds else None, forever=request.forever)
    hide_unpublished(stores, crawl.scope, crawl.logins.is_private)
    rescope(database, crawl.admission)
    _enter_scope(crawl, afresh=compared)
    crawl.revisit_all = request.revisit == "all"
    queue.reopen(database, crawl.focus, crawl.run.started_at, everything=crawl.revisit_all)
    _retry_failed(crawl, named)
    _allow_many_sockets()
    return crawl, named


def finish(crawl: Crawl) -> None:
    """Everything crawled is searchable before the link pass begins."""
    crawl.stores.patiently(lambda: _finish(crawl))


def _finish(crawl: Crawl) -> None:
    stores = crawl.stores
    crawl.run.stop_fetching()
    reading.refresh(stores.cluster, stores.cluster.index)
    if settle.is_needed(stores):
        crawl.run.tally(Counter({REMOVED: sweep(stores)}) + settle.settle(stores))


def _enter_scope(crawl: Crawl, *, afresh: bool) -> None:
    """Once for each scope, or this would take most of the start of a crawl with very many URLs or seeds."""
    database, admission = crawl.database, crawl.admission
    scope = f"{crawl.scope_version} {admission.depth_limit} {admission.length_limit}"
    if afresh or database.fact(_ENTERED) != scope:
        crawl.run.tally(Counter({REMOVED: sweep(crawl.stores)}))
        discovery.offer(database, admission, (Found(seed.url, due_at=FIRST) for seed in crawl.scope.seeds))
        with database.write() as connection:
            database.set_fact(connection, _ENTERED, scope)


def _retry_failed(crawl: Crawl, named: Sequence[str]) -> None:
    """Whoever names a seed again has probably mended what was wrong with it."""
    chains = (hops for _, hops in redirects.chains(crawl.database, named, unless=(*_WORKING, Outcome.QUEUED)))
    failed = (chain for chain in chains if chain and chain[-1].visited_at and chain[-1].outcome not in _WORKING)
    which: sql.ColumnElement[bool] = urls.c.id.in_([hop.id for chain in failed for hop in chain][:10_000])
    with crawl.database.write() as connection:
        queue.bring_forward(connection, which)


def _allow_many_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(8192, hard if hard > 0 else 8192)), hard))
