"""Makes requests through Scrapy's downloader, each with its site's login and no other's."""

import logging
from base64 import b64encode
from collections import deque
from weakref import WeakValueDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from engine import urls
from engine.config import Login
from engine.crawl.context import Crawl
from engine.crawl.gate import Gate
from engine.crawl.guard import FetchError
from engine.crawl.seeding import login_origins
from engine.policy.outcomes import Outcome, Result

logger = logging.getLogger(__name__)


class Fetcher:
    def __init__(self, crawler: Crawler, crawl: Crawl) -> None:
        self._crawler = crawler
        self._crawl = crawl
        self._headers = crawler.settings.getdict("DEFAULT_REQUEST_HEADERS") | {"User-Agent": crawl.config.user_agent}
        self._logins = {
            origin: _login_headers(site.login)
            for site in crawl.config.sites
            if site.login
            for origin in login_origins(site, crawl.scope)
        }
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
        config = self._crawl.config
        own = [seed.delay for seed in self._crawl.scope.seeds_on(authority) if seed.delay is not None]
        gate.delay = max(crawl_delay, max(own, default=config.download_delay))
        gate.width = 1 if crawl_delay else config.concurrent_requests_per_domain

    def has_login(self, url: str) -> bool:
        return urls.origin(url) in self._logins

    async def fetch(self, url: str, headers: dict[str, str], read_at_most: int | None = None) -> Response | Result:
        headers = self._headers | self._logins.get(urls.origin(url), {}) | headers
        request = Request(url, headers=headers, meta={"verbatim_url": True, "read_at_most": read_at_most})
        try:
            return await self._crawler.engine.download_async(request)
        except FetchError as error:
            return error.result
        except Exception as error:  # A middleware of the operator's may raise anything, and it costs one page.
            logger.debug("The download of %r failed", url, exc_info=True)
            return Result(Outcome.UNREACHABLE, type(error).__name__)


def _login_headers(login: Login) -> dict[str, str]:
    headers = {name: secret.text.strip() for name, secret in login.headers.items()}
    if login.cookie:
        headers["Cookie"] = login.cookie.text.strip()
    if login.username is not None:
        pair = f"{login.username}:{login.password.text if login.password else ''}"
        headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
    return headers
