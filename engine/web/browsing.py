"""The visitors' pages besides search itself."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from engine.web import parameters, rendering, visits
from engine.web.site import scheduled, site_of


def similar(request: Request) -> Response:
    asked = parameters.read(request.query_params, parameters.Similar)
    found = site_of(request).service(request).similar(asked.url, asked.n)
    return rendering.page(request, "similar.html", url=asked.url, results=found.results)


def cached(request: Request) -> Response:
    asked = parameters.read(request.query_params, parameters.Cached)
    copy = site_of(request).service(request).cached_copy(asked.url, asked.q)
    return rendering.page(request, "cached.html", record=copy.record, highlights=copy.highlights, q=asked.q)


def random(request: Request) -> Response:
    asked = parameters.read(request.query_params, parameters.Random)
    return rendering.page(
        request, "random.html", results=site_of(request).service(request).random_pages(asked.n).results
    )


def most_visited(request: Request) -> Response:
    return rendering.page(request, "visited.html", visited=visits.most_visited(request))


def syntax(request: Request) -> Response:
    return rendering.page(request, "syntax.html")


def opensearch(request: Request) -> Response:
    site = site_of(request)
    text = rendering.templates.get_template("opensearch.xml").render(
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
    Route("/most-visited", scheduled(most_visited)),
    Route("/click", scheduled(visits.count_click), methods=["POST"]),
    Route("/syntax", syntax),
    Route("/opensearch.xml", opensearch),
    Route("/robots.txt", robots),
]
