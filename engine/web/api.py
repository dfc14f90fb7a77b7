"""The JSON API. Each operation is declared once, and both its route and its OpenAPI entry come from that."""

import msgspec
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from engine.schedule.submission import Submission
from engine.search.model import Results, Span
from engine.web import adding, openapi, parameters, rendering, visits
from engine.web.openapi import Operation
from engine.web.site import scheduled, site_of


class Completions(Struct, frozen=True):
    completions: list[str]


class MostVisited(Struct, frozen=True):
    results: list[visits.Visited]


class Copy(Struct, frozen=True):
    url: str
    title: str
    fetched_at: str
    text: str
    highlights: list[Span]


def search(request: Request, asked: parameters.Search) -> object:
    """Search the pages."""
    return site_of(request).search(request, asked.request()).to_json()


def complete(request: Request, asked: parameters.Complete) -> Completions:
    """Finish a query that is being typed."""
    return Completions(site_of(request).service(request).complete(asked.q, asked.n))


def suggest(request: Request, asked: parameters.Complete) -> object:
    """The same completions, in the OpenSearch Suggestions format that browsers read."""
    return asked.q, complete(request, asked).completions


def similar(request: Request, asked: parameters.Similar) -> object:
    """Find pages like a given one."""
    return site_of(request).service(request).similar(asked.url, asked.n).to_json()


def random(request: Request, asked: parameters.Random) -> object:
    """Pick pages at random."""
    return site_of(request).service(request).random_pages(asked.n).to_json()


def most_visited(request: Request, _: parameters.Nothing) -> MostVisited:
    """List the 25 pages that were most often chosen from results."""
    return MostVisited(visits.most_visited(request))


def cached(request: Request, asked: parameters.Cached) -> Copy:
    """Read a page's text as it was crawled."""
    copy = site_of(request).service(request).cached_copy(asked.url, asked.q)
    return Copy(
        copy.record.url, copy.record.title, copy.record.fetched_at.isoformat(), copy.record.body, copy.highlights
    )


async def submit(request: Request) -> Response:
    """Fetch a page now. The reply comes when it is searchable, or says why it is not."""
    # No form can send JSON, so another site's page cannot post here unless CORS lets it.
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin" and not _is_json(request):
        raise HTTPException(415, "send the body as application/json")
    try:
        asked = msgspec.json.decode(await request.body(), type=parameters.Located)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(400, f'send JSON such as {{"url": "https://example.org/"}}: {error}') from None
    return rendering.json(await adding.add(request, asked.url, trusted=site_of(request).access.has_bearer(request)))


SUBMIT = Operation("/submit", submit, parameters.Located, Submission, method="post")
OPERATIONS = [
    Operation("/search", search, parameters.Search, Results),
    Operation("/complete", complete, parameters.Complete, Completions),
    Operation("/suggest", suggest, parameters.Complete, tuple[str, list[str]], "application/x-suggestions+json"),
    Operation("/similar", similar, parameters.Similar, Results),
    Operation("/random", random, parameters.Random, Results),
    Operation("/most-visited", most_visited, parameters.Nothing, MostVisited),
    Operation("/cached", cached, parameters.Cached, Copy),
]


def description(request: Request) -> Response:
    site = site_of(request)
    return rendering.json(
        openapi.describe([*OPERATIONS, SUBMIT], site.config.pardosa_site_name, f"{site.address(request)}/api")
    )


def _route(operation: Operation) -> Route:
    def answer(request: Request) -> Response:
        value = operation.function(request, parameters.read(request.query_params, operation.takes))
        return rendering.json(value, headers={"content-type": operation.media_type})

    return Route(operation.path, scheduled(answer))


def _is_json(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("application/json")


ROUTES = [*map(_route, OPERATIONS), Route(SUBMIT.path, submit, methods=["POST"]), Route("/openapi.json", description)]
