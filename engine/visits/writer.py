"""Stores results: first in the index, in bulk, and only after its answer in the frontier. Only then is a URL done."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from engine.frontier import indexed_pages
from engine.frontier.crawl_results import CrawlResult
from engine.frontier.runs import Run
from engine.frontier.status_updater import StatusUpdater
from engine.index import bulk
from engine.index.reconcile import reconcile
from engine.outcomes import Disposition, Outcome
from engine.schedule import seeding
from engine.schedule.revisit import DAY
from engine.schedule.sites import Sites
from engine.stores import Stores
from engine.threads import in_thread

_LINGER_SECONDS = 0.25
_GRACE_SECONDS = 3.0

_Waiting = tuple[CrawlResult, asyncio.Future[CrawlResult | None]]
Flush = Callable[[list[CrawlResult]], Awaitable[list[CrawlResult]]]


class _LapsedError(Exception):
    """Another crawler may since have replaced or removed what was about to be written."""


class ResultWriter:
    def __init__(self, stores: Stores, run: Run, sites: Sites, wake_hosts: Callable[[set[int]], None]) -> None:
        """`wake_hosts` hears of the hosts that have gained URLs."""
        self._stores, self._run, self._sites, self._wake_hosts = stores, run, sites, wake_hosts
        self._updater = StatusUpdater(stores.database, run, stores.config.pardosa_retire_days * DAY)
        self._closing = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        size = stores.config.elasticsearch_buffer_length
        self._bulk = _Batcher(self._index, size, _LINGER_SECONDS, self._closing)
        self._express = _Batcher(self._index, size, 0, self._closing)  # Someone waits for a submitted URL.
        self._commits = _Batcher(self._commit, size, 0.001, self._closing)

    @property
    def commits(self) -> int:
        return self._updater.commits

    async def store(self, crawled: CrawlResult) -> CrawlResult | None:
        """None if the crawl has closed first. The URL is then still due."""
        indexed = await (self._express if crawled.known.urgent else self._bulk).add(crawled, hurry=crawled.awaited)
        return indexed and await self._commits.add(indexed)

    def keep_until_done(self, task: asyncio.Task[None]) -> None:
        """For a result that no item carries, so that Scrapy would not wait for it."""
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def begin_closing(self) -> None:
        """From now on, nothing waits long for a store that is away."""
        self._closing.set()

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=3 * _GRACE_SECONDS)

    async def _index(self, batch: list[CrawlResult]) -> list[CrawlResult]:
        stores = self._stores
        writing = {number: it.copy for number, it in enumerate(batch) if it.copy and not it.copy.proposed}
        if not writing:
            return batch
        if rewritten := [batch[number].known.id for number in writing if batch[number].known.has_copy]:
            signals = await stores.transact(lambda: indexed_pages.load_signals(stores.database, rewritten))
            for number, copy in writing.items():
                if kept := signals.get(batch[number].known.id):
                    writing[number] = replace(copy, record=kept.onto(copy.record))
        items = [bulk.put(stores.cluster.index, copy.record) for copy in writing.values()]
        earliest = min(batch[number].at for number in writing)
        try:
            answers = await in_thread(lambda: stores.retrying(lambda: self._send(items, earliest)))
        except _LapsedError:
            current = [number for number, crawled in enumerate(batch) if self._is_current(crawled.at)]
            written = dict(zip(current, await self._index([batch[number] for number in current]), strict=True))
            return [written.get(number, replace(crawled, copy=None)) for number, crawled in enumerate(batch)]
        for (number, copy), answer in zip(writing.items(), answers, strict=True):
            if reason := answer.refusal or (answer.outdated and "the index holds a copy from a later time"):
                result = Disposition(Outcome.REJECTED, reason)
                batch[number] = replace(batch[number], result=result, copy=None, validators=None)
            else:
                batch[number] = replace(batch[number], copy=copy)
        return batch

    def _is_current(self, at: float) -> bool:
        """Whether the lease under which a visit was made still stands. If not, the commit drops the visit too."""
        return self._run.holds(self._run.epoch) and at >= self._run.epoch_from

    def _send(self, items: list[bytes], earliest: float) -> list[bulk.Answer]:
        def may_write() -> None:
            if not self._is_current(earliest):
                raise _LapsedError

        while True:
            try:
                return self._stores.writer.write(items, may_write)
            except bulk.IndexLostError:
                reconcile(self._stores)

    async def _commit(self, batch: list[CrawlResult]) -> list[CrawlResult]:
        await seeding.follow_redirects(self._stores, self._sites, batch)
        self._wake_hosts(await self._stores.transact(lambda: self._updater.commit(batch, self._sites.admission)))
        return batch


class _Batcher:
    """Group commit: flushes when `size` results wait, after `linger` seconds, or when hurried."""

    def __init__(self, flush: Flush, size: int, linger: float, closing: asyncio.Event) -> None:
        self._flush = flush
        self._size = size
        self._linger = linger
        self._closing = closing
        self._waiting: list[_Waiting] = []
        self._hurried = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None

    def add(self, crawled: CrawlResult, *, hurry: bool = False) -> asyncio.Future[CrawlResult | None]:
        future: asyncio.Future[CrawlResult | None] = asyncio.get_running_loop().create_future()
        self._waiting.append((crawled, future))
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
            await self._answer(batch, asyncio.ensure_future(self._flush([crawled for crawled, _ in batch])))

    async def _answer(self, batch: list[_Waiting], flush: asyncio.Future[list[CrawlResult]]) -> None:
        if not (has_ended := await self._ends(flush)):
            batch, self._waiting = batch + self._waiting, []
        for number, (_, future) in enumerate(batch):
            if future.done():
                continue
            if not has_ended:
                future.set_result(None)
            elif error := flush.exception():
                future.set_exception(error)
            else:
                future.set_result(flush.result()[number])

    async def _ends(self, flush: asyncio.Future[list[CrawlResult]]) -> bool:
        """False if it still hangs although the crawl is closing."""
        while not flush.done():
            is_closing = self._closing.is_set()
            await asyncio.wait([flush], timeout=_GRACE_SECONDS if is_closing else 0.5)
            if is_closing and flush.cancel():
                return False
        return True
