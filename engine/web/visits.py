"""The most visited pages. A result links straight to its page and the browser reports the click: nothing redirects."""

from contextlib import suppress

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from engine.query.filters import at_address
from engine.search.model import NotFoundError, Result
from engine.search.pages import Pages
from engine.search.results import source_fields, to_result
from engine.search.snippets import Marker
from engine.web import parameters
from engine.web.limits import client_of
from engine.web.site import site_of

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
                site.usage.clicked(hit["_source"]["url"])
    return Response(status_code=204)


def most_visited(request: Request) -> list[Visited]:
    """Clicks on a copy count for the page that it has been folded into."""
    clicks, pages = dict(site_of(request).usage.top("click", _CANDIDATES)), _pages(request)
    body = {"query": at_address(list(clicks)), "size": _CANDIDATES, "_source": ["url", "duplicates"]}
    sources = [hit["_source"] for hit in pages.search(body)["hits"]["hits"]]
    visits = {page["url"]: sum(clicks.get(url, 0) for url in {page["url"], *page["duplicates"]}) for page in sources}
    top = sorted(visits, key=lambda url: (-visits[url], url))[:MOST_VISITED]
    body = {"query": {"terms": {"url": top}}, "size": MOST_VISITED, "_source": source_fields(snippets=True)}
    found = {hit["_source"]["url"]: to_result(hit, 0, Marker(())) for hit in pages.search(body)["hits"]["hits"]}
    return [Visited(visits[url], found[url]) for url in top if url in found]


def _pages(request: Request) -> Pages:
    site = site_of(request)
    return Pages(site.backend.cluster, site.access.is_operator(request))
