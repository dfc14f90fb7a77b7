"""The bound on what is between a request and its commit. A slow or absent cluster fills it, and fetching waits."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from scrapy.settings import BaseSettings

from engine.config import Config

_MAX_BYTES = 96 * 2**20


class Window:
    def __init__(self, config: Config, settings: BaseSettings) -> None:
        downloads, backlog = config.concurrent_requests, 3 * config.elasticsearch_buffer_length
        limits = (settings.getint(f"CLOSESPIDER_{name}COUNT") for name in ("PAGE", "ITEM"))
        if limit := min(filter(None, limits), default=0):
            # A crawl that will be cut short must not run far past its limit, nor far ahead of the links it has found.
            downloads, backlog = min(downloads, limit // 20 + 1), min(backlog, limit // 20 + 1)
        self._downloads = asyncio.Semaphore(downloads)
        self._max_backlog = backlog
        self._backlog = 0
        self._bytes = 0
        self._room = asyncio.Event()

    @property
    def is_full(self) -> bool:
        return self._backlog >= self._max_backlog or self._bytes >= _MAX_BYTES

    async def enter(self) -> None:
        """Hosts get their turns in the order in which they asked."""
        await self._downloads.acquire()
        try:
            while self.is_full:
                self._room.clear()
                await self._room.wait()
        except asyncio.CancelledError:
            self.leave()
            raise

    def leave(self) -> None:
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
