"""The one spider. The frontier decides what to fetch, and the item pipelines make sense of it."""

from collections.abc import AsyncIterator
from typing import Any

from scrapy import Spider
from scrapy.exceptions import CloseSpider

from engine.schedule.scheduler import Scheduler
from engine.schedule.sites import Crawl


class WebSpider(Spider):
    name = "web"

    def __init__(self, crawl: Crawl) -> None:
        super().__init__()
        self.crawl = crawl
        self._feeder: Scheduler | None = None

    async def start(self) -> AsyncIterator[Any]:
        self._feeder = Scheduler(self.crawler, self.crawl)
        try:
            await self._feeder.run()
        except Exception as error:
            self.crawl.fault = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            raise CloseSpider("error") from None
        return
        yield  # Scrapy wants a generator, but the feeder hands its items to the pipelines itself.

    def closed(self, reason: str) -> None:
        if self._feeder:
            self._feeder.close()
