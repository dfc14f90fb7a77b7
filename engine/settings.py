"""How Scrapy is wired. The settings that people change, with their defaults, are in config.py."""

from engine.urls import OTHER_PORTS

BOT_NAME = "pardosa"
SPIDER_MODULES = ["engine.spiders"]
COMMANDS_MODULE = "engine.commands._scrapy"

TWISTED_REACTOR_ENABLED = False
ASYNCIO_EVENT_LOOP = "uvloop.Loop"

# No file:, data: or s3: handler exists, so no link can reach one.
DOWNLOAD_HANDLERS = {
    **dict.fromkeys(["http", "https"], "engine.fetch.http.HttpHandler"),
    **dict.fromkeys(["data", "file", "s3", "ftps"]),
    **{scheme: f"engine.fetch.protocols.{scheme}.Handler" for scheme in OTHER_PORTS},
}
DEFAULT_REQUEST_HEADERS = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}

# Robots, redirects, retries, scope and depth are the frontier's decisions, and the window bounds memory.
DOWNLOADER_MIDDLEWARES_BASE: dict[str, int] = {}
SPIDER_MIDDLEWARES_BASE: dict[str, int] = {}
RESPONSE_MAX_ACTIVE_SIZE = 0

ITEM_PIPELINES_BASE = {
    "pipelines.extract.ExtractStage": 100,
    "pipelines.index.IndexStage": 500,
    "pipelines.commit.CommitStage": 900,
}
EXTENSIONS_BASE = {
    "scrapy.extensions.corestats.CoreStats": 0,
    "scrapy.extensions.closespider.CloseSpider": 0,
    "scrapy.extensions.feedexport.FeedExporter": 0,
}
FEED_EXPORTERS = {"csv": "engine.spiders.components.SpreadsheetExporter"}
FEED_EXPORT_ENCODING = "utf-8"

LOG_LEVEL = "WARNING"
