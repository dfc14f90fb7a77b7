"""Makes requests through Scrapy's downloader, each with its site's login and cookies and no other's."""

import asyncio
import logging
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from engine import urls
from engine.fetch.address_filter import FetchError
from engine.fetch.browser.chromium import Browser
from engine.fetch.cookies import Cookies
from engine.fetch.headers import header, redirect_target
from engine.fetch.logins import Headers
from engine.outcomes import Disposition, Outcome
from engine.schedule import politeness, robots, robots_cache
from engine.schedule.robots import Robots
from engine.schedule.robots_cache import Rules
from engine.schedule.scope import Scope, Seed
from engine.schedule.sites import Crawl
from engine.schedule.throttles import HostThrottle, IpThrottles

logger = logging.getLogger(__name__)
if TYPE_CHECKING:
    pass
MAX_BYTES = 16 * 2**20
_MAX_ORIGINS = 256
_KEPT_BYTES = 64 * 2**20
_KEPT_SECONDS = 600.0


class Fetcher:
    def __init__(self, crawler: Crawler, crawl: Crawl) -> None:
        self._crawler = crawler
        self._crawl = crawl
        self._headers = crawler.settings.getdict("DEFAULT_REQUEST_HEADERS") | {"User-Agent": crawl.config.user_agent}
        self.servers = IpThrottles(crawl)
        self.cookies = Cookies()
        self.network = Network(self, crawl)
        # By origin, so that submitting URLs cannot make us ask for a failing robots.txt again and again.
        self.unreachable_robots: dict[str, Rules] = {}
        self._browser: Browser | None = None
        self._prepared_for: Scope | None = None
        # A throttle outlives its lease for a while, since another host's robots.txt may redirect through it.
        self._gates: WeakValueDictionary[str, HostThrottle] = WeakValueDictionary()
        self._recent: deque[HostThrottle] = deque(maxlen=4096)

    def throttle(self, authority: str) -> HostThrottle:
        if (throttle := self._gates.get(authority)) is None:
            throttle = self._gates[authority] = HostThrottle()
            self.set_delay(throttle, authority, 0.0)
        self._recent.append(throttle)
        return throttle

    def set_delay(self, throttle: HostThrottle, authority: str, crawl_delay: float) -> None:
        throttle.delay = max(crawl_delay, self._crawl.delay_of(authority))
        throttle.width = 1 if crawl_delay else self._crawl.config.concurrent_requests_per_domain

    async def fetch(
        self, url: str, headers: Headers, read_at_most: int | None = None, via: Sequence[Response] = ()
    ) -> Response | Disposition:
        """A page of a site that needs JavaScript comes back as its scripts leave it. The caller holds its throttle."""
        if self._prepared_for is not self._crawl.scope:
            self._prepare_browser()
        login = self._crawl.logins.for_page(url)
        if isinstance(login, Disposition):
            return login
        via = [hop for hop in via if self._crawl.logins.for_page(hop.url) == login]
        answer = await self.download(url, headers, login, read_at_most, via)
        if self._browser and read_at_most is None and isinstance(answer, Response) and self._needs_browser(url):
            return await self._browser.render(answer)
        return answer

    async def download(
        self, url: str, headers: Headers, login: Headers, read_at_most: int | None, via: Sequence[Response]
    ) -> Response | Disposition:
        """One request. `via` holds the redirects that led to it under the same login."""
        authority, run = urls.authority(url), self._crawl.run
        throttle = self._gates.get(authority)
        epoch = run.epoch if throttle is None or throttle.epoch is None else throttle.epoch

        def check_lease() -> None:
            if not run.holds(epoch):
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
            return Disposition(Outcome.UNREACHABLE, type(error).__name__)

    async def _through_scrapy(self, request: Request) -> Response:
        """Its middlewares and handlers, without its queues: the host's throttle has already let the request through."""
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


class Network:
    def __init__(self, fetcher: "Fetcher", crawl: Crawl) -> None:
        self._fetcher = fetcher
        self._crawl = crawl
        self._lent: Counter[str] = Counter()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._rules: OrderedDict[str, Rules] = OrderedDict()
        self._scripts: OrderedDict[tuple[str, ...], tuple[Response, float]] = OrderedDict()

    @contextmanager
    def lending(self, page: str) -> Iterator[None]:
        """A page keeps its place in its host's throttle while it is in the browser, and its parts go in that place."""
        authority = urls.authority(page)
        self._lent[authority] += 1
        self._fetcher.throttle(authority).touch()
        self._fetcher.throttle(authority).notify()
        try:
            yield
        finally:
            self._lent -= Counter([authority])

    async def script(self, url: str, page: str, headers: Headers) -> Response | Disposition:
        """A site's pages share their scripts, and each would cost the delay again."""
        key = (url, urls.origin(page), str(self._crawl.logins.for_page(page)))
        async with self._lock(f"script {url}"):
            if (kept := self._scripts.get(key)) and kept[1] > time.monotonic():
                self._scripts.move_to_end(key)
                return kept[0]
            answer = await self.get(url, page, headers)
        if isinstance(answer, Response) and answer.status == 200:
            self._scripts[key] = (answer, time.monotonic() + _KEPT_SECONDS)
            while sum(len(script.body) + 2**16 for script, _ in self._scripts.values()) > _KEPT_BYTES:
                self._scripts.popitem(last=False)
        return answer

    async def get(self, url: str, page: str, headers: Headers) -> Response | Disposition:
        """Redirects are followed here, since the browser would follow them unrouted."""
        return await self._follow(url, page, headers, MAX_BYTES)

    async def follow(self, url: str, source: str) -> Response | Disposition:
        """A redirect from `source`, within the limits of a page. The caller holds the throttle of that one's host."""
        with self.lending(source):
            return await self._follow(url, source, None, None)

    async def _follow(
        self, url: str, page: str, headers: Headers | None, at_most: int | None
    ) -> Response | Disposition:
        """Only a script's request has `headers`."""
        first = urls.origin(url)
        for _ in range(robots.MAX_REDIRECTS + 1):
            if refusal := await self._refusal(url, page):
                return refusal
            own = headers if headers and urls.origin(url) == first else {}
            origin = {} if headers is None or urls.origin(url) == urls.origin(page) else {"Origin": urls.origin(page)}
            answer = await self._in_turn(url, page, own | origin, at_most)
            if isinstance(answer, Disposition) or not (target := _redirect(answer)):
                too_large = at_most and isinstance(answer, Response) and len(answer.body) > at_most
                return Disposition(Outcome.TOO_LARGE, f"over {MAX_BYTES // 2**20} MiB") if too_large else answer
            url = target
        return Disposition(Outcome.REDIRECT_LOOP)

    async def _refusal(self, url: str, page: str) -> Disposition | None:
        if isinstance(login := self._crawl.logins.for_part(url, page), Disposition):
            return login
        origin, now = urls.origin(url), self._crawl.database.now
        async with self._lock(f"robots {origin}"):
            if (known := self._rules.get(origin)) is None or known.expires_at < now():
                known = self._rules[origin] = await self._load_rules(origin, page)
                if len(self._rules) > _MAX_ORIGINS:
                    self._rules.popitem(last=False)
        throttle = self._fetcher.throttle(urls.authority(url))
        if isinstance(known.robots, Robots) and known.robots.delay > throttle.delay:
            self._fetcher.set_delay(throttle, urls.authority(url), known.robots.delay)
        return known.refusal(url, self._crawl.scope)

    async def _load_rules(self, origin: str, page: str) -> Rules:
        crawl, now = self._crawl, self._crawl.database.now()
        stored = await robots_cache.stored_rules(crawl, origin)
        if stored and stored.read_at > crawl.run.started_at and stored.expires_at > now:
            return stored
        answer = await robots_cache.download(
            origin, lambda url, via: self._in_turn(url, page, {}, robots.MAX_BYTES, via), urls.WEB
        )
        if isinstance(answer, Disposition):
            return Rules(answer, now, crawl.database.now() + politeness.PATIENCE)
        return Rules(Robots(answer), now, crawl.database.now() + robots.LIFETIME)

    async def _in_turn(
        self, url: str, page: str, headers: Headers, at_most: int | None, via: Sequence[Response] = ()
    ) -> Response | Disposition:
        if isinstance(login := self._crawl.logins.for_part(url, page), Disposition):
            return login
        via = [hop for hop in via if self._crawl.logins.for_part(hop.url, page) == login]
        authority = urls.authority(url)
        throttle = self._fetcher.throttle(authority)
        async with self._lock(authority):
            throttle.active += 1  # At once, so that the host's own queue does not take every turn.
            try:
                while (wait := throttle.remaining()) > 0 or throttle.active - self._lent[authority] > throttle.width:
                    if wait > politeness.PATIENCE:
                        return Disposition(Outcome.THROTTLED, f"{authority} has asked us to wait")
                    await throttle.changed(wait if wait > 0 else None)
                throttle.touch()
                answer = await self._fetcher.download(url, headers, login, at_most, via)
            finally:
                throttle.leave()
            if isinstance(answer, Response) and answer.status in (429, 503):
                asked = politeness.retry_after(header(answer, b"Retry-After") or "", self._crawl.database.now())
                throttle.pause(max(asked, politeness.backoff(throttle.delay, 1)))
        return answer

    def _lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())


def _redirect(response: Response) -> str | None:
    target = redirect_target(response)
    return target if target and target.startswith(urls.WEB) else None
