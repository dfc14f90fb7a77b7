"""The first and the last item pipeline. A user's pipelines run between them, on the finished record."""

from contextvars import ContextVar
from typing import Any, NamedTuple, Self

from itemadapter import ItemAdapter
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem
from twisted.python.failure import Failure

from pipelines.items import PageItem, PendingPage, fields_of, record_from
from pipelines.model import Record


class _Extracted(NamedTuple):
    page: PendingPage
    record: Record


# Scrapy gives each item a task of its own. A pipeline may return another object, so the item cannot carry this.
_extracted: ContextVar[_Extracted | None] = ContextVar("extracted", default=None)


class ExtractPipeline:
    """Fills a `PageItem` with its page's record. A page that is unchanged, or is no page, goes no further."""

    async def process_item(self, item: Any) -> Any:
        if not isinstance(item, PageItem) or item.pending is None:
            return item
        page, item.pending = item.pending, None
        if (record := await page.extract()) is None:
            raise DropItem(f"{item['url']} has no new record", log_level="DEBUG")
        _extracted.set(_Extracted(page, record))
        item.update(fields_of(record) | item, url=record.url)
        return item


class IndexPipeline:
    """Writes the record. The item goes on to the feed exports once the index and the crawl state have it."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        pipeline = cls()
        crawler.signals.connect(pipeline.item_dropped, signals.item_dropped)
        crawler.signals.connect(pipeline.item_error, signals.item_error)
        return pipeline

    async def process_item(self, item: Any) -> Any:
        if (extracted := _extracted.get()) is None:
            return item
        if not ItemAdapter.is_item(item):
            raise TypeError(
                f"an item pipeline returned {type(item).__name__}. It must return the item, or raise DropItem"
            )
        fields = item if isinstance(item, dict) else ItemAdapter(item).asdict()
        record = record_from(fields, extracted.record)
        if (stored := await extracted.page.store(record)) is None:
            raise DropItem(f"{record.url} was not indexed", log_level="DEBUG")
        if stored is not record and isinstance(item, dict):  # It has kept its link text and its rank.
            item.update(fields_of(stored))
        return item

    def item_dropped(self, exception: DropItem) -> None:
        if extracted := _extracted.get():
            extracted.page.abandon(exception)

    def item_error(self, failure: Failure) -> None:
        if (extracted := _extracted.get()) and failure.value:
            extracted.page.abandon(failure.value)
