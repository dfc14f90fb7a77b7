"""The bound on what is between a request and its commit. A slow or absent cluster fills it, and fetching waits."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from scrapy.settings import BaseSettings

from engine.config import Config

_MAX_BYTES = 96 * 2**20
_EXPRESS = 8
# A busy event loop makes each step of a submitted URL slow, so for a moment the backlog is held this low.
_CALM_BACKLOG = 20
_CALM_SECONDS = 0.5


class Window:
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
