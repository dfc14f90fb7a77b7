"""Stage 3: stores outcomes in the frontier. Only now is a URL done. The record goes on to feed exports."""

from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem

from engine.crawl import seeding
from engine.crawl.batcher import Batcher
from engine.crawl.context import crawl_of
from engine.frontier.visits import Visit
from engine.index.documents import RECORD_FIELDS


class CommitStage:
    def __init__(self, crawler: Crawler) -> None:
        self._crawl = crawl_of(crawler)
        self._batcher = Batcher(crawler, self._commit, self._crawl.config.elasticsearch_buffer_length, linger=0.001)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_item(self, item: Visit) -> dict[str, Any]:
        await self._batcher.add(item)
        if item.copy is None:
            raise DropItem(f"{item.known.url}: {item.result}", log_level="DEBUG")
        return {name: getattr(item.copy.record, name) for name in RECORD_FIELDS}

    async def _commit(self, visits: list[Visit]) -> list[Visit]:
        crawl = self._crawl
        await crawl.patiently(lambda: seeding.follow_redirects(crawl, visits))
        hosts_with_news = await crawl.patiently(lambda: crawl.ledger.commit(visits))
        crawl.on_commit({visit.known.id for visit in visits}, hosts_with_news)
        return visits
