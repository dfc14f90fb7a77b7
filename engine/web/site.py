"""What every request shares."""

import re
import sys
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Protocol

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request
from starlette.responses import Response

from engine import urls
from engine.config import Config
from engine.errors import PardosaError
from engine.search import budget
from engine.search.model import Results, SearchRequest
from engine.search.service import SearchService
from engine.stores import Stores
from engine.web.access import Access
from engine.web.backend import Backend
from engine.web.limits import RateLimit, client_of
from engine.web.metrics import Traffic
from engine.web.usage import Usage


class Crawler(Protocol):
    """The crawler that runs beside the site."""

    state: str
    restarts: int


class Site:
    def __init__(self, config: Config, say: Callable[[str], None]) -> None:
        self.config = config
        self.say = say
        self.public_url = _public_url(config.pardosa_public_url)
        self.root = urls.path_and_query(self.public_url + "/").rstrip("/") if self.public_url else ""
        self.cors_origins = _origins(config.pardosa_cors_origins)
        self.access = Access(config)
        self.backend = Backend(config, say)
        self.usage = Usage(config.home / "usage" / f"{config.elasticsearch_index}.sqlite", say)
        self.traffic = Traffic()
        self.crawler: Crawler | None = None
        self.clicks_on_a_page = RateLimit(burst=1, seconds=3600)
        self.clicks = RateLimit(burst=60, seconds=5)
        self.submissions = RateLimit(burst=30, seconds=10)
        self.all_submissions = RateLimit(burst=120, seconds=1)
        self.submitting = CapacityLimiter(8)  # Threads of their own, so that slow hosts hold up no search.
        # A cheap search takes the interpreter dozens of times, and would wait 5 ms for a costly one at each.
        sys.setswitchinterval(0.0005)
        self.scheduler = budget.Scheduler()
        # More threads than the scheduler admits searches, so that a refusal waits for none.
        self.searching = CapacityLimiter(budget.IN_PROGRESS[1] + 16)

    @cached_property
    def stores(self) -> Stores:
        return Stores(self.config, self.say)

    def service(self, request: Request) -> SearchService:
        """The index as this visitor may see it."""
        return self.backend.service(show_private=self.access.is_operator(request))

    def search(self, request: Request, asked: SearchRequest) -> Results:
        found = self.service(request).search(asked)
        if asked.page == 1:
            self.usage.searched(asked.query, answered=found.total > 0 and not found.partial)
        return found

    def address(self, request: Request) -> str:
        """Where visitors reach the site, without a closing slash."""
        return self.public_url or f"{request.url.scheme}://{request.url.netloc}"


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def scheduled(endpoint: Callable[[Request], Response]) -> Callable[[Request], Awaitable[Response]]:
    """For each endpoint by which a visitor reaches the index. Writing the reply is part of the search's turn."""

    def in_turn(request: Request) -> Response:
        with site_of(request).scheduler.admitted(client_of(request)):
            return endpoint(request)

    async def answer(request: Request) -> Response:
        return await to_thread.run_sync(in_turn, request, limiter=site_of(request).searching)

    return answer


def _public_url(typed: str | None) -> str | None:
    if not typed:
        return None
    url = urls.from_typed(typed)
    if not url or not re.fullmatch(r"(/[\w.~-]+)*/?", urls.path_and_query(url)):
        raise PardosaError("PARDOSA_PUBLIC_URL takes a URL such as https://example.org/search/")
    return url.rstrip("/")


def _origins(typed: str) -> list[str]:
    origins = []
    for name in re.findall(r"[^\s,]+", typed):
        url = urls.from_typed(name)
        if name != "*" and (not url or urls.path_and_query(url) != "/" or "*" in name):
            raise PardosaError(f"PARDOSA_CORS_ORIGINS takes * or origins such as https://www.example.org, not {name}")
        origins.append(urls.origin(url) if url and name != "*" else name)
    return origins
