"""Requests that one visit makes of any host: what a page's scripts ask for, and where a harvest is redirected.

Each hop passes robots.txt, its host's delay and the address guard.
"""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from scrapy.http import Response

from engine import urls
from engine.crawl import robots_file
from engine.crawl.context import Crawl
from engine.crawl.headers import header, redirect_target
from engine.crawl.logins import Headers
from engine.crawl.robots_file import Rules
from engine.policy import politeness, robots
from engine.policy.outcomes import Outcome, Result
from engine.policy.robots import Robots

if TYPE_CHECKING:
    from engine.crawl.fetcher import Fetcher

MAX_BYTES = 16 * 2**20
_MAX_ORIGINS = 256
_KEPT_BYTES = 64 * 2**20
_KEPT_SECONDS = 600.0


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
        """A page keeps its place in its host's gate while it is in the browser, and its parts go in that place."""
        authority = urls.authority(page)
        self._lent[authority] += 1
        self._fetcher.gate(authority).touch()
        self._fetcher.gate(authority).notify()
        try:
            yield
        finally:
            self._lent -= Counter([authority])

    async def script(self, url: str, page: str, headers: Headers) -> Response | Result:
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

    async def get(self, url: str, page: str, headers: Headers) -> Response | Result:
        """Redirects are followed here, since the browser would follow them unrouted."""
        return await self._follow(url, page, headers, MAX_BYTES)

    async def follow(self, url: str, source: str) -> Response | Result:
        """A redirect from `source`, within the limits of a page. The caller holds the gate of that one's host."""
        with self.lending(source):
            return await self._follow(url, source, None, None)

    async def _follow(self, url: str, page: str, headers: Headers | None, at_most: int | None) -> Response | Result:
        """Only a script's request has `headers`."""
        first = urls.origin(url)
        for _ in range(robots.MAX_REDIRECTS + 1):
            if refusal := await self._refusal(url, page):
                return refusal
            own = headers if headers and urls.origin(url) == first else {}
            origin = {} if headers is None or urls.origin(url) == urls.origin(page) else {"Origin": urls.origin(page)}
            answer = await self._in_turn(url, page, own | origin, at_most)
            if isinstance(answer, Result) or not (target := _redirect(answer)):
                too_large = at_most and isinstance(answer, Response) and len(answer.body) > at_most
                return Result(Outcome.TOO_LARGE, f"over {MAX_BYTES // 2**20} MiB") if too_large else answer
            url = target
        return Result(Outcome.REDIRECT_LOOP)

    async def _refusal(self, url: str, page: str) -> Result | None:
        if isinstance(login := self._crawl.logins.for_part(url, page), Result):
            return login
        origin, now = urls.origin(url), self._crawl.database.now
        async with self._lock(f"robots {origin}"):
            if (known := self._rules.get(origin)) is None or known.expires_at < now():
                known = self._rules[origin] = await self._load_rules(origin, page)
                if len(self._rules) > _MAX_ORIGINS:
                    self._rules.popitem(last=False)
        gate = self._fetcher.gate(urls.authority(url))
        if isinstance(known.robots, Robots) and known.robots.delay > gate.delay:
            self._fetcher.set_delay(gate, urls.authority(url), known.robots.delay)
        return known.refusal(url, self._crawl.scope)

    async def _load_rules(self, origin: str, page: str) -> Rules:
        crawl, now = self._crawl, self._crawl.database.now()
        stored = await robots_file.stored(crawl, origin)
        if stored and stored.read_at > crawl.run.started_at and stored.expires_at > now:
            return stored
        answer = await robots_file.download(
            origin, lambda url, via: self._in_turn(url, page, {}, robots.MAX_BYTES, via), urls.WEB
        )
        if isinstance(answer, Result):
            return Rules(answer, now, crawl.database.now() + politeness.PATIENCE)
        return Rules(Robots(answer), now, crawl.database.now() + robots.LIFETIME)

    async def _in_turn(
        self, url: str, page: str, headers: Headers, at_most: int | None, via: Sequence[Response] = ()
    ) -> Response | Result:
        if isinstance(login := self._crawl.logins.for_part(url, page), Result):
            return login
        via = [hop for hop in via if self._crawl.logins.for_part(hop.url, page) == login]
        authority = urls.authority(url)
        gate = self._fetcher.gate(authority)
        async with self._lock(authority):
            gate.active += 1  # At once, so that the host's own queue does not take every turn.
            try:
                while (wait := gate.remaining()) > 0 or gate.active - self._lent[authority] > gate.width:
                    if wait > politeness.PATIENCE:
                        return Result(Outcome.THROTTLED, f"{authority} has asked us to wait")
                    await gate.changed(wait if wait > 0 else None)
                gate.touch()
                answer = await self._fetcher.download(url, headers, login, at_most, via)
            finally:
                gate.leave()
            if isinstance(answer, Response) and answer.status in (429, 503):
                asked = politeness.retry_after(header(answer, b"Retry-After") or "", self._crawl.database.now())
                gate.pause(max(asked, politeness.backoff(gate.delay, 1)))
        return answer

    def _lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())


def _redirect(response: Response) -> str | None:
    target = redirect_target(response)
    return target if target and target.startswith(urls.WEB) else None
