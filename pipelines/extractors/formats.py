"""From bytes to `Content`. A format is one module with `TYPES` and `read(source)`, named in `_FORMATS`."""

from collections.abc import Callable

from engine.errors import UnreadableError
from pipelines.extractors import feed, html, plain, sitemap, sniffing
from pipelines.extractors.content import Content
from pipelines.extractors.html import check_selector
from pipelines.extractors.source import Source

__all__ = ["check_selector", "extract", "is_wanted"]

_FORMATS = (html, plain, sitemap, feed)
_READERS: dict[str, Callable[[Source], Content]] = {
    media_type: module.read for module in _FORMATS for media_type in module.TYPES
}
# Any of these may turn out to be something readable.
_WORTH_A_LOOK = sniffing.VAGUE | sniffing.PACKED | sniffing.XML | {"application/json"}


def is_wanted(content_type: str) -> bool:
    """Whether a response with this header is worth downloading."""
    declared = sniffing.declared_type(content_type)
    return declared in _READERS or declared in _WORTH_A_LOOK


def extract(
    url: str,
    body: bytes,
    content_type: str,
    *,
    content: str | None = None,
    ignore: str | None = None,
    listing: bool = False,
) -> Content:
    """`listing` says that the URL was announced as a sitemap or feed, so plain text is a list of URLs."""
    body = sniffing.unpack(body)
    media_type = sniffing.sniff(body, sniffing.declared_type(content_type), wide="utf-16" in content_type.lower())
    source = Source(url, body, content_type, media_type, content, ignore)
    if listing and sitemap.is_url_list(source):
        return sitemap.read_url_list(source)
    if media_type not in _READERS:
        raise UnreadableError(f"unsupported type {media_type[:80]}")
    return _READERS[media_type](source)
