"""Reads a fetched body: a page with its site's selectors, and a document in a worker process of its own."""

from scrapy.http import Response

from engine.crawl import workers
from engine.crawl.headers import content_type
from engine.crawl.lane import Lane
from engine.policy.scope import Seed
from pipelines.extractors import documents, formats, html
from pipelines.extractors.content import Content
from pipelines.extractors.source import Source

_lane = Lane()


def source_of(response: Response, seed: Seed | None) -> Source:
    selectors = (seed.content, seed.ignore) if seed else ()
    return formats.identify(response.url, response.body, content_type(response), *selectors)


async def content_of(source: Source, *, listing: bool = False, urgent: bool = False) -> Content:
    if source.media_type in documents.TYPES:
        return await workers.shared().read(source)
    if source.media_type in html.TYPES and not listing and not urgent:
        return await _lane.read(source)
    return formats.read(source, listing=listing)
