"""The most visited pages. A result links straight to its page and the browser reports the click: nothing redirects."""

from contextlib import suppress

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from engine.query.filters import at_address
from engine.search.model import NotFoundError, Result
from engine.search.pages import Pages, addresses
from engine.search.results import to_results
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
