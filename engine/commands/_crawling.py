"""Runs a crawl under Scrapy, for each command that fetches."""

import gc
import signal
from contextlib import suppress

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import Settings

from engine.commands import INTERRUPTED, _summary
from engine.commands._embedding import BehindTheCrawl
from engine.commands._progress import Progress
from engine.config import SETTINGS, Config
from engine.errors import PardosaError
from engine.index import search_template
from engine.schedule import lifecycle
from engine.schedule.lifecycle import Request
from engine.schedule.sites import Crawl
from engine.search.service import SearchService
from engine.spiders.web import WebSpider
from engine.stores import Stores


def crawl(config: Config, request: Request, settings: Settings | None = None) -> int:
    settings = scrapy_settings(config, settings)
    progress = Progress(settings)
    stores = Stores(config, progress.say)
    crawl, named = lifecycle.begin(stores, request)
    embedding = BehindTheCrawl(stores)
    reason = "error"
    try:
        if not search_template.store(stores.cluster, SearchService(stores.cluster, config).search_template()):
            progress.say("The cluster does not let this account store the search template for curl.")
        with progress.showing(crawl), embedding.running():
            reason = fetch(crawl, settings)
            if reason != "shutdown":
                progress.phase = "Weighing links"
                lifecycle.finish(crawl)
        if reason != "shutdown":
            embedding.finish()
    except KeyboardInterrupt:
        reason = "shutdown"
    finally:
        stores.writer.stop.set()
        with suppress(PardosaError):
            crawl.run.end(reason)
    succeeded = _summary.show(crawl, named, reason, to_stderr=any(map(_is_stdout, settings.getdict("FEEDS"))))
    if reason == "shutdown":
        return 0 if request.forever else INTERRUPTED
    return 0 if succeeded else 1


def fetch(crawl: Crawl, settings: Settings) -> str:
    """Returns Scrapy's reason for closing."""
    process = AsyncCrawlerProcess(settings)
    crawler = process.create_crawler(WebSpider)
    started = process.crawl(crawler, crawl=crawl)
    # Pages make millions of short-lived objects and hardly a cycle, so the collector need seldom look.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    process.start()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if crawl.fault:
        raise crawl.fault
    if not started.cancelled() and (error := started.exception()):
        raise PardosaError(f"Scrapy could not start: {error}")
    return str(crawler.stats.get_value("finish_reason", "shutdown"))


def scrapy_settings(config: Config, settings: Settings | None = None) -> Settings:
    if settings is None:
        settings = Settings()
        settings.setmodule("engine.settings", priority="project")
    settings.setdict(config.scrapy, priority="spider")
    # Scrapy logs the settings that differ from its defaults, and has no use for ours.
    for name in SETTINGS & settings.keys():
        if name.startswith("ELASTICSEARCH_"):
            del settings[name]
    return settings


def _is_stdout(feed: object) -> bool:
    return str(feed).startswith("stdout:")
