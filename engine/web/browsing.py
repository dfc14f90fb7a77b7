"""The visitors' pages besides search. A result links straight to its page, and the browser reports the click."""

from contextlib import suppress

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from engine.query.filters import at_address
from engine.search.messages import NotFoundError, Result
from engine.search.pages import Pages, addresses
from engine.search.results import to_results
from engine.search.snippets import Marker
from engine.web import parameters, templating
from engine.web.access import client_of
from engine.web.site import scheduled, site_of

MOST_VISITED = 25
_CANDIDATES = 500  # Some will have left the index, or be private.


class Visited(Struct, frozen=True):
    visits: int
    page: Result


def count_click(request: Request) -> Response:
    """The reply is the same whatever the URL, so it tells nobody what the index holds."""
    site, client = site_of(request), client_of(request)
    url = parameters.read(request.query_params, parameters.Located).url
    is_ours = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    if is_ours and not site.clicks.take(client):
        with suppress(NotFoundError):
            hit = _pages(request).one(url)
            if not site.clicks_on_a_page.take((client, hit["_id"])):
                site.usage.clicked(addresses(hit)[0])
    return Response(status_code=204)


def most_visited(request: Request) -> list[Visited]:
    """Clicks on a copy count for the page that it has been folded into."""
    clicks, pages = dict(site_of(request).usage.top("click", _CANDIDATES)), _pages(request)
    hits = pages.search_unread({"query": at_address(list(clicks)), "size": _CANDIDATES})["hits"]["hits"]
    visits = {hit["_id"]: sum(clicks.get(url, 0) for url in set(addresses(hit))) for hit in hits}
    top = sorted(hits, key=lambda hit: (-visits[hit["_id"]], addresses(hit)))[:MOST_VISITED]
    return [Visited(visits[top[place]["_id"]], page) for place, page in to_results(pages, top, 0, Marker(())).items()]


def _pages(request: Request) -> Pages:
    return site_of(request).service(request).pages


def similar(request: Request) -> Response:
    asked = parameters.read(request.query_params, parameters.Similar)
    found = site_of(request).service(request).similar(asked.url, asked.n)
    return templating.page(request, "similar.html", url=asked.url, results=found.results)


def cached(request: Request) -> Response:
    asked = parameters.read(request.query_params, parameters.Cached)
    copy = site_of(request).service(request).cached_copy(asked.url, asked.q)
    return templating.page(request, "cached.html", record=copy.record, highlights=copy.highlights, q=asked.q)


def random(request: Request) -> Response:
    asked = parameters.read(request.query_params, parameters.Random)
    return templating.page(
        request, "random.html", results=site_of(request).service(request).random_pages(asked.n).results
    )


def most_visited_page(request: Request) -> Response:
    return templating.page(request, "visited.html", visited=most_visited(request))


def syntax(request: Request) -> Response:
    return templating.page(request, "syntax.html")


def opensearch(request: Request) -> Response:
    site = site_of(request)
    text = templating.templates.get_template("opensearch.xml").render(
        name=site.config.pardosa_site_name, address=site.address(request)
    )
    return Response(text, media_type="application/opensearchdescription+xml")


def robots(request: Request) -> Response:
    """Results and cached copies are other sites' text, and endless."""
    root = site_of(request).root
    return PlainTextResponse(f"User-agent: *\nAllow: {root}/$\nAllow: {root}/static/\nDisallow: {root}/\n")


ROUTES = [
    Route("/similar", scheduled(similar)),
    Route("/cached", scheduled(cached)),
    Route("/random", scheduled(random)),
    Route("/most-visited", scheduled(most_visited_page)),
    Route("/click", scheduled(count_click), methods=["POST"]),
    Route("/syntax", syntax),
    Route("/opensearch.xml", opensearch),
    Route("/robots.txt", robots),
]
