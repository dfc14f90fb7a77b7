"""Stage 3: stores outcomes in the frontier. Only now is a URL done. The record goes on to feed exports."""

from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem

from engine.frontier.crawl_results import CrawlResult
from engine.index.documents import RECORD_FIELDS
from engine.schedule import seeding
from engine.schedule.sites import crawl_of
from engine.visits.writer import Batcher


class CommitStage:
    def __init__(self, crawler: Crawler) -> None:
        self._crawl = crawl_of(crawler)
        self._batcher = Batcher(crawler, self._commit, self._crawl.config.elasticsearch_buffer_length, linger=0.001)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_item(self, item: CrawlResult) -> dict[str, Any]:
        await self._batcher.add(item)
        if item.copy is None:
            raise DropItem(f"{item.known.url}: {item.result}", log_level="DEBUG")
        return {name: getattr(item.copy.record, name) for name in RECORD_FIELDS}

    async def _commit(self, visits: list[CrawlResult]) -> list[CrawlResult]:
        crawl = self._crawl
        await crawl.retrying(lambda: seeding.follow_redirects(crawl, visits))
        hosts_with_news = await crawl.retrying(lambda: crawl.status_updater.commit(visits))
        crawl.on_commit({crawled.known.id for crawled in visits}, hosts_with_news)
        return visits
