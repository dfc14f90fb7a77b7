"""One host's clock. No request starts sooner than the delay after the last one began or ended."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from weakref import WeakValueDictionary

from scrapy.settings import BaseSettings

from engine import urls
from engine.config import Config
from engine.fetch.address_filter import FetchError, look_up
from engine.frontier import hosts
from engine.schedule.sites import Crawl

_PLACES_PER_HOST = 4
_MAX_BYTES = 96 * 2**20
_EXPRESS = 8
# A busy event loop makes each step of a submitted URL slow, so for a moment the backlog is held this low.
_CALM_BACKLOG = 20
_CALM_SECONDS = 0.5


class HostThrottle:
    def __init__(self) -> None:
        self.delay = 0.0
        self.width = 1  # Requests at once.
        self.active = 0
        self.epoch: int | None = None  # Of the host's lease, while this run has one.
        self._last_used = float("-inf")
        self._paused_until = 0.0
        self._changed = asyncio.Event()

    def remaining(self) -> float:
        return max(self._last_used + self.delay, self._paused_until) - time.monotonic()

    def is_open(self) -> bool:
        return self.active < self.width and self.remaining() <= 0

    async def opened(self) -> None:
        while not self.is_open():
            await self.changed(self.remaining() if self.active < self.width else None)

    async def changed(self, at_most: float | None) -> None:
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(at_most):
                await self._changed.wait()

    def notify(self) -> None:
        self._changed.set()

    def enter(self) -> None:
        self.active += 1
        self.touch()

    def leave(self) -> None:
        self.active -= 1
        self.touch()
        self.notify()

    def touch(self, ago: float = 0.0) -> None:
        self._last_used = max(self._last_used, time.monotonic() - ago)

    def reset(self, delay: float) -> None:
        self.delay, self._last_used, self._paused_until = delay, float("-inf"), 0.0

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)


class IpThrottle:
    def __init__(self, name: str, places: int) -> None:
        self.name = name
        # Only so many requests wait for it or are under way, so that its hosts never fill the crawl's window.
        self.places = asyncio.Semaphore(places)
        self.first_host: str | None = None
        self.is_shared = False
        self._turns = asyncio.Lock()
        self._last_used = float("-inf")

    async def wait_for_turn(self, gap: float) -> None:
        async with self._turns:
            while (wait := self._last_used + gap - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(wait)
            self._last_used = time.monotonic()


class IpThrottles:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._by_name: WeakValueDictionary[str, IpThrottle] = WeakValueDictionary()
        self._by_host: WeakValueDictionary[str, IpThrottle] = WeakValueDictionary()
        self._runs: Mapping[str, int] = {}

    async def of(self, lease: hosts.Lease) -> IpThrottle:
        """The caller keeps it for as long as the lease."""
        crawl, config = self._crawl, self._crawl.config
        name = await _server_name(lease.name)
        if name != (lease.server or lease.name):
            await crawl.retrying(lambda: hosts.note(crawl.database, lease.id, server=name))
        places = _PLACES_PER_HOST * config.pardosa_hosts_per_address * config.concurrent_requests_per_domain
        server = self._by_host[lease.name] = self._by_name.setdefault(name, IpThrottle(name, places))
        server.first_host = server.first_host or lease.name
        server.is_shared |= server.first_host != lease.name
        return server

    def forget(self, lease: hosts.Lease) -> None:
        self._by_host.pop(lease.name, None)

    def share(self, runs: Mapping[str, int]) -> None:
        """Crawlers that work on one server divide its budget among them."""
        self._runs = runs

    async def wait_for_turn(self, authority: str) -> None:
        if server := self._by_host.get(authority):
            runs, config = self._runs.get(server.name, 1), self._crawl.config
            # A host that has its server to itself goes by its own delay alone.
            delay = self._crawl.delay_of(authority) if server.is_shared or runs > 1 else 0.0
            await server.wait_for_turn(min(delay, config.download_delay) * runs / config.pardosa_hosts_per_address)


async def _server_name(authority: str) -> str:
    """The authority with an address in place of the name. Of several addresses the least stands for all."""
    host = urls.host(f"http://{authority}/")
    try:
        ip_address(host.strip("[]"))
    except ValueError:
        try:
            address = min((":" in found[4][0], found[4][0]) for found in await look_up(host, 0))[1]
        except FetchError:
            return authority
        return (f"[{address}]" if ":" in address else address) + authority.removeprefix(host)
    return authority


class Backpressure:
    def __init__(self, config: Config, settings: BaseSettings) -> None:
        downloads, backlog = config.concurrent_requests, 3 * config.elasticsearch_buffer_length
        limits = (settings.getint(f"CLOSESPIDER_{name}COUNT") for name in ("PAGE", "ITEM"))
        if limit := min(filter(None, limits), default=0):
            # A crawl that will be cut short must not run far past its limit, nor far ahead of the links it has found.
            downloads, backlog = min(downloads, limit // 20 + 1), min(backlog, limit // 20 + 1)
        self._downloads = asyncio.Semaphore(downloads)
        self._max_backlog = backlog
        self._most_downloads = downloads
        self._borrowed = 0
        self._calm_until = 0.0
        self._backlog = 0
        self._bytes = 0
        self._room = asyncio.Event()

    @property
    def is_full(self) -> bool:
        return self._backlog >= self._max_backlog or self._bytes >= _MAX_BYTES

    async def enter(self, *, urgent: bool = False) -> None:
        """Hosts get their turns in the order in which they asked. A few submitted URLs may go ahead of them all."""
        has_room = self._backlog < self._max_backlog + self._most_downloads and self._bytes < 2 * _MAX_BYTES
        if urgent and has_room and self._borrowed < _EXPRESS:
            self._borrowed += 1
            self._calm_until = time.monotonic() + _CALM_SECONDS
            return
        await self._downloads.acquire()
        try:
            while self.is_full or (self._backlog > _CALM_BACKLOG and time.monotonic() < self._calm_until):
                self._room.clear()
                await self._room.wait()
        except asyncio.CancelledError:
            self.leave()
            raise

    def leave(self) -> None:
        if self._borrowed:
            self._borrowed -= 1
        else:
            self._downloads.release()

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        self._backlog += 1
        self._bytes += size
        try:
            yield
        finally:
            self._backlog -= 1
            self._bytes -= size
            self._room.set()
