"""Reads a fetched body with its site's selectors."""

from scrapy.http import Response

from engine.policy.scope import Seed
from pipelines.extractors.content import Content
from pipelines.extractors.formats import extract


async def content_of(response: Response, seed: Seed | None, *, listing: bool) -> Content:
    content_type = (response.headers.get(b"Content-Type") or b"").decode("latin-1")
    selectors = {"content": seed.content, "ignore": seed.ignore} if seed else {}
    return extract(response.url, response.body, content_type, listing=listing, **selectors)
