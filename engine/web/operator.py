"""The operator's pages. They show what `pardosa status` and `pardosa why` do."""

import csv
import io
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Annotated, Generic, NamedTuple, TypeVar

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response

from engine.errors import PardosaError
from engine.frontier import hosts, runs
from engine.removal import review
from engine.reports import broken, health, url_report
from engine.reports.updates import recent_runs, update_report
from engine.search.messages import NotFoundError
from engine.spreadsheets import cell
from engine.web import charts, monitoring, parameters, templating
from engine.web.signing import guarded, guarded_form
from engine.web.site import described, site_of
from engine.web.usage import KEPT_DAYS
from pipelines import urls

T = TypeVar("T")
_ROWS = 100
_RUNS = 60
_CHANGES = ("added", "changed", "removed", "failed")
_CALM = ("ok", "new", "paused", "removed")


class Choice(Struct, frozen=True):
    site: str | None = None
    page: Annotated[int, Meta(ge=1)] = 1
    days: Annotated[int, Meta(ge=1, le=KEPT_DAYS)] = 30


class Portion(NamedTuple, Generic[T]):
    rows: Sequence[T]
    total: int
    page: int
    has_more: bool


def overview(request: Request) -> Response:
    site, choice = site_of(request), parameters.read(request.query_params, Choice)
    database = site.stores.database
    sites = sorted(health.site_health(database), key=lambda each: (each.state in _CALM, not each.warnings, -each.pages))
    totals = {name: sum(getattr(each, name) for each in sites) for name in monitoring.SITE_COUNTS}
    crawls = [run for run in runs.living(database) if run.kind == "crawl"]
    return templating.page(
        request,
        "operator/overview.html",
        sites=_portion(sites, choice.page),
        totals=totals,
        troubled=sum(each.state not in _CALM for each in sites),
        crawls=[
            (database.now() - run.started_at, sum(run.counts.values()), update_report(run.counts)) for run in crawls
        ],
        last=next(iter(recent_runs(database, 1)), None),
        crawler=site.crawler,
        cluster_fault=(fault := monitoring.cluster_fault(site)) and described(fault),
        rule_faults=site.backend.files.faults(),
    )


def one_site(request: Request) -> Response:
    name = parameters.read(request.query_params, Choice).site or "?"
    for found in health.site_health(site_of(request).stores.database, health.site_named(name)):
        return templating.page(request, "operator/site.html", site=found)
    raise NotFoundError(f"no site called {name} has been crawled")


def history(request: Request) -> Response:
    database = site_of(request).stores.database
    past = recent_runs(database, _RUNS)
    sizes = sorted((run.ended_at, run.pages) for run in past if run.ended_at and run.pages is not None)
    origin = [(past[0].started_at, 0)] if 0 < len(past) < _RUNS else []
    sizes = [*origin, *sizes, (database.now(), runs.page_count(database))]
    return templating.page(
        request,
        "operator/history.html",
        runs=past,
        living={run.id for run in runs.living(database)},
        sizes=sizes,
        growth=charts.line(sizes),
        series=_CHANGES,
        changes=charts.stacked([{name: run.update[name] for name in _CHANGES} for run in past] or [{}]),
    )


def broken_links(request: Request) -> Response:
    choice = parameters.read(request.query_params, Choice)
    links = broken.broken_links(site_of(request).stores.database, choice.site)
    return templating.page(request, "operator/broken.html", links=_portion(links, choice.page), site=choice.site)


def broken_links_csv(request: Request) -> Response:
    links = broken.broken_links(site_of(request).stores.database, parameters.read(request.query_params, Choice).site)
    table = io.StringIO()
    csv.writer(table).writerows(map(cell, row) for row in broken.as_table(links))
    return Response(
        table.getvalue(), 200, {"content-disposition": 'attachment; filename="broken-links.csv"'}, "text/csv"
    )


def held(request: Request, done: Mapping[str, int] | None = None) -> Response:
    choice = parameters.read(request.query_params, Choice)
    changes = sorted(health.held_changes(site_of(request).stores.database, choice.site), key=_site)
    sites = {name: _portion(list(group), choice.page) for name, group in groupby(changes, key=_site)}
    return templating.page(request, "operator/held.html", sites=sites, done=done)


def confirm(request: Request, form: Mapping[str, str]) -> Response:
    """The operator confirms what they saw, so a list that has changed since is shown again."""
    stores, name = site_of(request).stores, form.get("site") or "?"
    if form.get("count") != str(len(health.held_changes(stores.database, name))):
        raise PardosaError(f"the changes held for {name} are no longer those that were listed. Look at them again")
    return held(request, update_report(review.confirm(stores, hosts.host_id(name))))


def explain(request: Request) -> Response:
    url = request.query_params.get("url", "").strip()
    story = url_report.explain(site_of(request).stores, url) if url else None
    return templating.page(request, "operator/why.html", url=url, story=story)


def queries(request: Request) -> Response:
    usage, days = site_of(request).usage, parameters.read(request.query_params, Choice).days
    popular, unanswered = usage.top("query", 50, days), usage.top("unanswered", 50, days)
    return templating.page(request, "operator/queries.html", popular=popular, unanswered=unanswered, days=days)


def _site(change: health.HeldChange) -> str:
    return urls.authority(change.url)


def _portion(rows: Sequence[T], page: int) -> Portion[T]:
    return Portion(rows[(page - 1) * _ROWS : page * _ROWS], len(rows), page, len(rows) > page * _ROWS)


ROUTES = [
    guarded("/operator", overview),
    guarded("/operator/site", one_site),
    guarded("/operator/history", history),
    guarded("/operator/broken-links", broken_links),
    guarded("/operator/broken-links.csv", broken_links_csv),
    guarded("/operator/held", held),
    guarded_form("/operator/confirm", confirm),
    guarded("/operator/why", explain),
    guarded("/operator/queries", queries),
]
