"""Reads a fetched body: a page here and now, with its site's selectors, and a document in a worker process."""

from scrapy.http import Response

from engine.policy.scope import Seed
from pipelines.extractors import documents, formats
from pipelines.extractors.content import Content
from pipelines.extractors.source import Source


def source_of(response: Response, seed: Seed | None) -> Source:
    content_type = (response.headers.get(b"Content-Type") or b"").decode("latin-1")
    selectors = (seed.content, seed.ignore) if seed else ()
    return formats.identify(response.url, response.body, content_type, *selectors)


async def content_of(response: Response, seed: Seed | None, *, listing: bool) -> Content:
    source = source_of(response, seed)
    if source.media_type in documents.TYPES:
        from engine.crawl import workers  # A crawl of pages alone never pays for it.

        return await workers.shared().read(source)
    return formats.read(source, listing=listing)
