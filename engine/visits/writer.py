"""Group commit: callers wait alone, and their items are flushed together."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem

from engine.schedule.sites import crawl_of

T = TypeVar("T")
_GRACE_SECONDS = 3.0


class Batcher(Generic[T]):
    """Flushes when `size` items wait, after `linger` seconds, or when hurried. The crawl's window bounds what waits."""

    def __init__(
        self, crawler: Crawler, flush: Callable[[list[T]], Awaitable[Sequence[T]]], size: int, linger: float
    ) -> None:
        self._crawler = crawler
        self._flush = flush
        self._size = size
        self._linger = linger
        self._waiting: list[tuple[T, asyncio.Future[T]]] = []
        self._hurried = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None

    def add(self, item: T, *, hurry: bool = False) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if hurry or len(self._waiting) >= self._size:
            self._hurried.set()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return future

    async def _work(self) -> None:
        while self._waiting:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._linger):
                    await self._hurried.wait()
            batch, self._waiting = self._waiting[: self._size], self._waiting[self._size :]
            if not self._waiting:
                self._hurried.clear()
            results = await self._flushed([item for item, _ in batch])
            if results is None:
                batch, self._waiting = batch + self._waiting, []
            for number, (_, future) in enumerate(batch):
                if results is None:
                    future.set_exception(DropItem("left for the next crawl", log_level="DEBUG"))
                else:
                    future.set_result(results[number])

    async def _flushed(self, items: list[T]) -> Sequence[T] | None:
        """None if the flush failed, or still hangs although the crawl is closing."""
        flush = asyncio.ensure_future(self._flush(items))
        while not flush.done():
            closing = not self._crawler.engine.running
            await asyncio.wait([flush], timeout=_GRACE_SECONDS if closing else 0.5)
            if closing and flush.cancel():
                return None
        try:
            return flush.result()
        except Exception as error:
            crawl_of(self._crawler).fault = error
            return None
