"""Host names that lead to one address and port share a budget: the pace of PARDOSA_HOSTS_PER_ADDRESS hosts."""

import asyncio
import time
from collections.abc import Mapping
from ipaddress import ip_address
from weakref import WeakValueDictionary

from engine import urls
from engine.crawl.context import Crawl
from engine.crawl.guard import FetchError, look_up
from engine.frontier import hosts

_PLACES_PER_HOST = 4


class Server:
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


class Servers:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._by_name: WeakValueDictionary[str, Server] = WeakValueDictionary()
        self._by_host: WeakValueDictionary[str, Server] = WeakValueDictionary()
        self._runs: Mapping[str, int] = {}

    async def of(self, lease: hosts.Lease) -> Server:
        """The caller keeps it for as long as the lease."""
        crawl, config = self._crawl, self._crawl.config
        name = await _server_name(lease.name)
        if name != (lease.server or lease.name):
            await crawl.patiently(lambda: hosts.note(crawl.database, lease.id, server=name))
        places = _PLACES_PER_HOST * config.pardosa_hosts_per_address * config.concurrent_requests_per_domain
        server = self._by_host[lease.name] = self._by_name.setdefault(name, Server(name, places))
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
