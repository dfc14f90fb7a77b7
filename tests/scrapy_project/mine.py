"""A user's own code. The tests copy it beside a pardosa.toml."""

import json
from collections import Counter
from pathlib import Path

from itemadapter import ItemAdapter
from scrapy import Request, signals
from scrapy.exceptions import DropItem, IgnoreRequest

from engine.spiders.web import WebSpider


def name_of(url):
    return url.rpartition("/")[2]


class Shouting:
    async def process_item(self, item):
        if name_of(item["url"]) in ("p0", "p3"):
            raise DropItem("not wanted")
        return ItemAdapter(item).asdict() | {"summary": item["title"].upper(), "mine": 1}


class FaultyMiddleware:
    def process_request(self, request):
        if name_of(request.url) in (f"p{number}" for number in range(10, 40)):
            raise KeyError("mistake")


class FaultyPipeline:
    def process_item(self, item):
        if name_of(item["url"]) == "p1":
            raise KeyError("mistake")
        return {"p3": None, "p4": item | {"size": "big"}}.get(name_of(item["url"]), item)


class FaultySpider(WebSpider):
    name = "faulty"

    def parse(self, response):
        if name_of(response.url) == "p2":
            raise KeyError("mistake")
        yield from super().parse(response)


class Diverting:
    @classmethod
    def from_crawler(cls, crawler):
        middleware = cls()
        middleware.instead = crawler.settings.getdict("INSTEAD")
        return middleware

    def process_response(self, request, response):
        if url := self.instead.get(name_of(request.url)):
            return request.replace(url=url)
        if name_of(request.url) == "p3" and not request.meta.get("again"):
            return Request(request.url, meta={"again": True})
        return response


class FollowingSpider(WebSpider):
    name = "following"
    custom_settings = {"USER_AGENT": "mine/1"}  # noqa: RUF012

    async def start(self):
        yield Request(f"{self.site}late")
        async for output in super().start():
            yield output

    def parse(self, response):
        yield from super().parse(response)
        yield response.follow("/extra", self.extra, meta={"by": "us"}, cb_kwargs={"end": "!"})
        yield response.follow("/form", method="POST")

    def extra(self, response, end):
        for item in super().parse(response):
            item["author"] = response.meta["by"] + end
            yield item


class Watching:
    """Counts signals, and filters out /p0, /p1 and /p2, each in another way."""

    SIGNALS = ("request_reached_downloader", "headers_received", "response_downloaded", "response_received")

    def __init__(self, crawler):
        self.crawler, self.seen = crawler, Counter()
        for name in (*self.SIGNALS, "item_scraped"):
            crawler.signals.connect(lambda name=name: self.seen.update([name]), getattr(signals, name), weak=False)
        crawler.signals.connect(self.scheduled, signals.request_scheduled)
        crawler.signals.connect(self.closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    def scheduled(self, request):
        if name_of(request.url) == "p0":
            raise IgnoreRequest

    async def process_start(self, start):
        async for request in start:
            if name_of(request.url) != "p1":
                yield request

    async def process_spider_output(self, response, result):
        self.seen[type(response).__name__] += 1
        async for item in result:
            if name_of(response.url) != "p2":
                yield item

    def closed(self):
        Path("seen").write_text(json.dumps([self.seen, self.crawler.stats.get_stats()], default=str))
