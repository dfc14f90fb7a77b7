"""The spider. The frontier says what is due, and the item pipelines make a record of each page."""

import logging
import sys
from collections.abc import AsyncIterator, Iterator
from functools import cached_property
from typing import Any, Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from scrapy.settings import BaseSettings

from engine import outcomes
from engine.errors import PardosaError
from engine.schedule.lifecycle import Started
from engine.schedule.scheduler import Scheduler
from engine.schedule.sites import without_state
from engine.sources.registry import sources_of
from engine.spiders import scrapy_settings
from engine.visits.interpret import preview
from pipelines.items import PageItem, fields_of


class WebSpider(Spider):
    name = "web"
    # None under `scrapy shell`, `fetch` and `parse`, which open neither the crawl state nor the index.
    _started: Started | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, started: Started | None = None, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider._started = started
        return spider

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        if settings[scrapy_settings.CONFIG]:
            super().update_settings(settings)
            return
        try:
            scrapy_settings.pass_on(config := scrapy_settings.config_in(settings), settings)
            super().update_settings(settings)
            scrapy_settings.complete(config, settings)
        except PardosaError as error:
            sys.exit(f"pardosa: {error}")

    @classmethod
    def handles_request(cls, request: Request) -> bool:
        """Scrapy's commands take this spider unless `--spider` names another."""
        return cls is WebSpider

    @cached_property
    def scheduler(self) -> Scheduler | None:
        if self._started is None:
            return None
        own = () if type(self) is WebSpider else (type(self),)
        sources = sources_of(self._started.stores.config)
        user_code = scrapy_settings.user_code(self.crawler.settings, *own, *map(type, sources.added))
        return Scheduler(self.crawler, self._started, sources, user_code)

    async def start(self) -> AsyncIterator[Any]:
        """Requests for the URLs that are due, each in its host's turn, and items that need no request."""
        if self.scheduler is None:
            raise CloseSpider("start a crawl with `scrapy crawl` or `pardosa crawl`")
        async for request_or_item in self.scheduler.due():
            yield request_or_item
        if self.scheduler.error:
            raise CloseSpider("error")

    def parse(self, response: Response, **kwargs: Any) -> Iterator[PageItem | Request]:
        """The pipelines fill the item in, and queue the page's links. What a subclass has set on it stays."""
        if outcomes.of_status(response.status):
            return
        if self.scheduler:
            yield PageItem(url=response.url)
            return
        # No pipeline of ours runs outside a crawl, so the record is made here.
        config = scrapy_settings.config_in(self.settings)
        crawled = preview(response, *without_state(config, response.url))
        if crawled.copy:
            yield PageItem(fields_of(crawled.copy.record))
        else:
            self.log(f"{response.url} would give no record: {crawled.result}", logging.WARNING)
