"""The three search forms and their results."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple
from urllib.parse import urlencode

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from engine.query.tree import QueryError
from engine.search.messages import MAX_REACH, FacetValue, RequestError, Results, SearchRequest
from engine.web import parameters, query_forms, templating
from engine.web.site import scheduled, site_of

_VERBOSE_FIELDS = ("headings", "weighty_words", "first_lines", "word_count")
_KEPT = ("n", "match", "sort", "view", "linked", "match_case")  # From one search to the next.
_PAGES_AROUND = 2


class View(Struct, frozen=True):
    view: Literal["terse", "normal", "verbose"] = "normal"
    n: parameters.Count = 10


class Listing(NamedTuple):
    """One page of results, and the ways on from it."""

    asked: SearchRequest
    found: Results
    view: str
    given: Sequence[tuple[str, str]]

    @property
    def first(self) -> int:
        return (self.asked.page - 1) * self.asked.n + 1

    @property
    def last_page(self) -> int:
        return max(1, min(-(-self.found.total // self.asked.n), MAX_REACH // self.asked.n))

    @property
    def pages(self) -> range:
        start = max(1, min(self.asked.page - _PAGES_AROUND, self.last_page - 2 * _PAGES_AROUND))
        return range(start, min(self.last_page, start + 2 * _PAGES_AROUND) + 1)

    @property
    def kept(self) -> dict[str, str]:
        return {name: value for name, value in self.given if name in _KEPT}

    def changed(self, **changes: object) -> str:
        """The same form with another option, from its first page."""
        same = [(name, value) for name, value in self.given if name not in changes and name != "page"]
        return "?" + urlencode([*same, *changes.items()])

    def is_chosen(self, value: FacetValue) -> bool:
        return value.filter in self.asked.query.split()

    def toggled(self, value: FacetValue) -> str:
        parts = self.asked.query.split()
        return " ".join([part for part in parts if part != value.filter] + [value.filter] * (value.filter not in parts))

    def narrowed(self, word: str) -> str:
        return f"{self.asked.query} {'+' * (self.asked.match == 'any')}{word}"


def home(request: Request) -> Response:
    return templating.page(request, "home.html")


def simple(request: Request) -> Response:
    query = request.query_params.get("q", "").strip()
    return _answer(request, "search.html", lambda: query, q=query) if query else home(request)


def power(request: Request) -> Response:
    return _form(request, "power.html", query_forms.power_query)


def weighted(request: Request) -> Response:
    return _form(request, "weighted.html", query_forms.weighted_query)


def _form(request: Request, template: str, write: Callable[[Sequence[query_forms.Row]], str]) -> Response:
    rows = query_forms.read_rows(request.query_params)
    return _answer(request, template, lambda: write(rows), rows=query_forms.padded(rows), forms=query_forms)


def _answer(request: Request, template: str, write: Callable[[], str], **values: object) -> Response:
    """A fault in the query is shown under the form that holds it."""
    query, listing, fault = "", None, None
    try:
        if query := write():
            listing = _search(request, query)
    except (QueryError, RequestError) as error:
        fault = error
    kept = {name: value for name, value in request.query_params.items() if name in _KEPT}
    values |= {"query": query, "listing": listing, "fault": fault, "kept": kept}
    return templating.page(request, template, 400 if fault else 200, **values)


def _search(request: Request, query: str) -> Listing:
    given = request.query_params
    view = parameters.read(given, View).view
    asked = replace(
        parameters.read({**given, "q": query}, parameters.Search).request(),
        fields=_VERBOSE_FIELDS if view == "verbose" else (),
        snippets=view != "terse",
        facets=True,
        related=True,
        best_bets=True,
        explain=False,
    )
    return Listing(asked, site_of(request).search(request, asked), view, given.multi_items())


ROUTES = [
    Route("/", home),
    Route("/search", scheduled(simple)),
    Route("/power", scheduled(power)),
    Route("/weighted", scheduled(weighted)),
]
