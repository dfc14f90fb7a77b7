"""Stage 2: writes records in bulk. A visit goes on only when the index has answered for it."""

from dataclasses import replace
from typing import Self

from scrapy.crawler import Crawler

from engine.frontier import copies
from engine.frontier.crawl_results import CrawlResult
from engine.index import bulk
from engine.index.reconcile import reconcile
from engine.outcomes import Disposition, Outcome
from engine.schedule.sites import crawl_of
from engine.stores import in_thread
from engine.visits.writer import Batcher

_LINGER_SECONDS = 0.25


class _LapsedError(Exception):
    """Another crawler may since have replaced or removed what was about to be written."""


class IndexStage:
    def __init__(self, crawler: Crawler) -> None:
        self._crawl = crawl_of(crawler)
        size = self._crawl.config.elasticsearch_buffer_length
        self._batcher = Batcher(crawler, self._write, size, _LINGER_SECONDS)
        self._express = Batcher(crawler, self._write, size, 0)  # Someone waits for a submitted URL.

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_item(self, item: CrawlResult) -> CrawlResult:
        return await (self._express if item.known.urgent else self._batcher).add(item, hurry=item.awaited)

    async def _write(self, visits: list[CrawlResult]) -> list[CrawlResult]:
        crawl = self._crawl
        writing = {
            number: crawled.copy for number, crawled in enumerate(visits) if crawled.copy and not crawled.copy.proposed
        }
        if not writing:
            return visits
        rewritten = [visits[number].known.id for number in writing if visits[number].known.has_copy]
        signals = await crawl.retrying(lambda: copies.load_signals(crawl.database, rewritten))
        for number, copy in writing.items():
            if kept := signals.get(visits[number].known.id):
                writing[number] = replace(copy, record=kept.onto(copy.record))
        items = [bulk.put(crawl.stores.cluster.index, copy.record) for copy in writing.values()]
        earliest = min(visits[number].at for number in writing)
        try:
            answers = await in_thread(lambda: crawl.stores.retrying(lambda: self._send(items, earliest)))
        except _LapsedError:
            current = [number for number, crawled in enumerate(visits) if self._is_current(crawled.at)]
            written = dict(zip(current, await self._write([visits[number] for number in current]), strict=True))
            return [written.get(number, replace(crawled, copy=None)) for number, crawled in enumerate(visits)]
        for (number, copy), answer in zip(writing.items(), answers, strict=True):
            if reason := answer.refusal or (answer.outdated and "the index holds a copy from a later time"):
                result = Disposition(Outcome.REJECTED, reason)
                visits[number] = replace(visits[number], result=result, copy=None, validators=None)
            else:
                visits[number] = replace(visits[number], copy=copy)
        return visits

    def _is_current(self, at: float) -> bool:
        """Whether the lease under which a visit was made still stands. If not, the ledger drops the visit too."""
        run = self._crawl.run
        return run.holds(run.epoch) and at >= run.epoch_from

    def _send(self, items: list[bytes], earliest: float) -> list[bulk.Answer]:
        def may_write() -> None:
            if not self._is_current(earliest):
                raise _LapsedError

        stores = self._crawl.stores
        while True:
            try:
                return stores.writer.write(items, may_write)
            except bulk.IndexLostError:
                reconcile(stores)
