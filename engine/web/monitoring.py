"""What a load balancer and Prometheus ask. Only the second names sites, so only it needs the token."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from engine.frontier import runs
from engine.index import reading
from engine.index.cluster import ClusterError
from engine.reports import health
from engine.reports.updates import recent_runs
from engine.web import metrics, rendering
from engine.web.access import CHALLENGE
from engine.web.metrics import family, gauge
from engine.web.site import Site, site_of

SITE_COUNTS = {
    "pages": "Pages in the index.",
    "queued": "URLs that are due.",
    "errors": "URLs whose last fetch failed.",
    "blocks": "URLs that the site refused.",
    "broken": "URLs that are linked to and gone.",
    "held": "Removals and rewrites that wait for the operator.",
}
_MOST_SITES = 500  # Each is a set of series for Prometheus to keep.


def cluster_fault(site: Site) -> str | None:
    """An index that has yet to be made is no fault."""
    try:
        reading.count(site.backend.cluster, site.config.elasticsearch_index)
    except ClusterError as error:
        if error.kind != "index_not_found_exception":
            site.backend.report(error)
            return str(error)
    return None


def healthz(request: Request) -> Response:
    is_down = cluster_fault(site_of(request)) is not None
    return rendering.json({"status": "the search cluster is down" if is_down else "ok"}, 503 if is_down else 200)


def prometheus(request: Request) -> Response:
    site = site_of(request)
    if not site.access.is_operator(request):
        raise HTTPException(401, "send the operator's token as Authorization: Bearer TOKEN", CHALLENGE)
    database = site.stores.database
    sites = sorted(health.site_health(database), key=lambda each: -each.pages)
    parts = [
        gauge("cluster_up", "Whether the search cluster answers.", int(cluster_fault(site) is None)),
        gauge("crawls_running", "Crawls at work on this state.", len(runs.living(database))),
        site.traffic.exposition(),
    ]
    if site.crawler:
        restarts = [("", dict[str, str](), site.crawler.restarts)]
        parts.append(family("crawler_restarts_total", "counter", "Restarts of the crawler beside the site.", restarts))
    for name, meaning in SITE_COUNTS.items():
        parts.append(gauge(name, meaning, sum(getattr(each, name) for each in sites)))
        samples = [("", {"site": each.site}, getattr(each, name)) for each in sites[:_MOST_SITES]]
        parts.append(family(f"site_{name}", "gauge", meaning, samples))
    states = [("", {"site": each.site, "state": each.state}, 1) for each in sites[:_MOST_SITES]]
    parts.append(family("site_state", "gauge", "The state of each site, as `pardosa status` gives it.", states))
    for run in recent_runs(database, 1):
        update = [("", {"outcome": name}, count) for name, count in run.update.items()]
        parts.append(family("last_crawl_urls", "gauge", "The update report of the latest crawl.", update))
        parts.append(gauge("last_crawl_start_seconds", "When the latest crawl began, in Unix time.", run.started_at))
    return Response("".join(parts), media_type=metrics.CONTENT_TYPE)


ROUTES = [Route("/healthz", healthz), Route("/metrics", prometheus)]
