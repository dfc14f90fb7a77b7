"""Reads a fetched body: a page with its site's selectors, and a document in a worker process of its own."""

from scrapy.http import Response

from engine.crawl import workers
from engine.crawl.lane import Lane
from engine.policy.scope import Seed
from pipelines.extractors import documents, formats, html
from pipelines.extractors.content import Content
from pipelines.extractors.source import Source

_lane = Lane()


def source_of(response: Response, seed: Seed | None) -> Source:
    content_type = (response.headers.get(b"Content-Type") or b"").decode("latin-1")
    selectors = (seed.content, seed.ignore) if seed else ()
    return formats.identify(response.url, response.body, content_type, *selectors)


async def content_of(response: Response, seed: Seed | None, *, listing: bool) -> Content:
    source = source_of(response, seed)
    if source.media_type in documents.TYPES:
        return await workers.shared().read(source)
    if source.media_type in html.TYPES and not listing:
        return await _lane.read(source)
    return formats.read(source, listing=listing)
