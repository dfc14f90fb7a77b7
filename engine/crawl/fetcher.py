"""Makes requests through Scrapy's downloader, each with its site's login and cookies and no other's."""

import logging
from collections import deque
from collections.abc import Sequence
from weakref import WeakValueDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from engine import urls
from engine.crawl.browser import Browser
from engine.crawl.context import Crawl
from engine.crawl.cookies import Cookies
from engine.crawl.gate import Gate
from engine.crawl.guard import FetchError
from engine.crawl.logins import Headers
from engine.crawl.network import Network
from engine.crawl.robots_file import Rules
from engine.crawl.servers import Servers
from engine.policy.outcomes import Outcome, Result
from engine.policy.scope import Scope, Seed

logger = logging.getLogger(__name__)


class Fetcher:
    def __init__(self, crawler: Crawler, crawl: Crawl) -> None:
        self._crawler = crawler
        self._crawl = crawl
        self._headers = crawler.settings.getdict("DEFAULT_REQUEST_HEADERS") | {"User-Agent": crawl.config.user_agent}
        self.servers = Servers(crawl)
        self.cookies = Cookies()
        self.network = Network(self, crawl)
        # By origin, so that submitting URLs cannot make us ask for a failing robots.txt again and again.
        self.unreachable_robots: dict[str, Rules] = {}
        self._browser: Browser | None = None
        self._prepared_for: Scope | None = None
        # A gate outlives its lease for a while, since another host's robots.txt may redirect through it.
        self._gates: WeakValueDictionary[str, Gate] = WeakValueDictionary()
        self._recent: deque[Gate] = deque(maxlen=4096)

    def gate(self, authority: str) -> Gate:
        if (gate := self._gates.get(authority)) is None:
            gate = self._gates[authority] = Gate()
            self.set_delay(gate, authority, 0.0)
        self._recent.append(gate)
        return gate

    def set_delay(self, gate: Gate, authority: str, crawl_delay: float) -> None:
        gate.delay = max(crawl_delay, self._crawl.delay_of(authority))
        gate.width = 1 if crawl_delay else self._crawl.config.concurrent_requests_per_domain

    async def fetch(
        self, url: str, headers: Headers, read_at_most: int | None = None, via: Sequence[Response] = ()
    ) -> Response | Result:
        """A page of a site that needs JavaScript comes back as its scripts leave it. The caller holds its gate."""
        if self._prepared_for is not self._crawl.scope:
            self._prepare_browser()
        login = self._crawl.logins.for_page(url)
        if isinstance(login, Result):
            return login
        via = [hop for hop in via if self._crawl.logins.for_page(hop.url) == login]
        answer = await self.download(url, headers, login, read_at_most, via)
        if self._browser and read_at_most is None and isinstance(answer, Response) and self._needs_browser(url):
            return await self._browser.render(answer)
        return answer

    async def download(
        self, url: str, headers: Headers, login: Headers, read_at_most: int | None, via: Sequence[Response]
    ) -> Response | Result:
        """One request. `via` holds the redirects that led to it under the same login."""
        authority, run = urls.authority(url), self._crawl.run
        gate = self._gates.get(authority)
        term = run.term if gate is None or gate.term is None else gate.term

        def check_lease() -> None:
            if not run.holds(term):
                raise FetchError(Outcome.DROPPED, "the lease on its host has run out")

        meta = {"verbatim_url": True, "read_at_most": read_at_most, "before_sending": check_lease}
        try:
            await self.servers.wait_for_turn(authority)
            check_lease()
            headers = self.cookies.add_to(self._headers | headers | login, url, login, via)
            response = await self._through_scrapy(Request(url, headers=headers, meta=meta))
            self.cookies.renew(response, login)
            return response
        except FetchError as error:
            return error.result
        except Exception as error:  # A middleware of the operator's may raise anything, and it costs one page.
            logger.debug("The download of %r failed", url, exc_info=True)
            return Result(Outcome.UNREACHABLE, type(error).__name__)

    async def _through_scrapy(self, request: Request) -> Response:
        """Its middlewares and handlers, without its queues: the host's gate has already let the request through."""
        crawler, downloader = self._crawler, self._crawler.engine.downloader
        answer: Request | Response = request
        while isinstance(answer, Request):
            request = answer
            answer = await downloader.middleware.download_async(downloader.handlers.download_request_async, request)
        answer.request = answer.request or request
        crawler.signals.send_catch_log(
            signals.response_received, response=answer, request=request, spider=crawler.spider
        )
        return answer

    def _prepare_browser(self) -> None:
        """Before the first request, so that a missing browser is reported at once."""
        crawl = self._crawl
        due = (seed for seed in crawl.scope.seeds if crawl.focus is None or not seed.roots().isdisjoint(crawl.focus))
        if not self._browser and (scripted := next((seed for seed in due if seed.javascript), None)):
            self._browser = Browser(self.network, crawl, scripted.url)
            self._crawler.signals.connect(self._browser.close, signals.spider_closed)
        self._prepared_for = crawl.scope

    def _needs_browser(self, url: str) -> bool:
        seed = self._crawl.scope.decide(urls.identity(url))
        return isinstance(seed, Seed) and seed.javascript and url.startswith(urls.WEB)
