"""Stage 1: a fetched response becomes a visit, with the page's Lycos record if it is new or has changed."""

import asyncio
import logging
from typing import Self

from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem

from engine.dedup.on_arrival import ExactDuplicates
from engine.errors import UnreadableError
from engine.frontier.crawl_results import CrawlResult
from engine.frontier.database import StateError
from engine.outcomes import Disposition, Outcome
from engine.schedule.scope import Role
from engine.schedule.sites import crawl_of
from engine.visits.interpret import interpret
from engine.visits.visit import Visit

logger = logging.getLogger(__name__)
_PAUSE_SECONDS = 1.0


class ExtractStage:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._twins = ExactDuplicates(crawl_of(crawler).database)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_item(self, item: Visit) -> CrawlResult:
        while True:
            try:
                return await self._visit(item)
            except StateError:  # Reading a page consults the state, whose absence is no fault of the page's.
                if not self._crawler.engine.running:
                    raise DropItem("left for the next crawl", log_level="DEBUG") from None
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _visit(self, item: Visit) -> CrawlResult:
        try:
            return await self._twins.recognise(item) or await interpret(item)
        except StateError:
            raise
        except UnreadableError as error:
            reason = str(error)
        except Exception as error:  # One bad page costs one page.
            logger.info("Reading %r failed", item.known.url, exc_info=True)
            reason = f"{type(error).__name__} while reading it"
        return item.crawled(
            Disposition(Outcome.NO_SITEMAP if item.known.role == Role.GUESS else Outcome.UNREADABLE, reason)
        )
