"""From bytes to `Content`. A format is one module with `TYPES` and `read(source)`, named in `_FORMATS`."""

from collections.abc import Callable

from engine.errors import UnreadableError
from pipelines.extractors import documents, html, listings, plain, sniffing
from pipelines.extractors.content import Content
from pipelines.extractors.html import check_selector
from pipelines.extractors.source import Source

__all__ = ["check_selector", "extract", "identify", "is_wanted", "read"]

_FORMATS = (html, plain, listings, documents)
_READERS: dict[str, Callable[[Source], Content]] = {
    media_type: module.read for module in _FORMATS for media_type in module.TYPES
}
# Any of these may turn out to be something readable.
_WORTH_A_LOOK = sniffing.VAGUE | sniffing.PACKED | sniffing.XML | {"application/json"}
# Few ZIP archives are documents, and those show it in their first bytes.
_WANTED = (_READERS.keys() | _WORTH_A_LOOK) - {documents.ZIP}


def is_wanted(content_type: str, head: bytes = b"") -> bool:
    """Whether a response with this header, and these first bytes, is worth downloading."""
    return sniffing.declared_type(content_type) in _WANTED or sniffing.starts_a_document(head)


def identify(url: str, body: bytes, content_type: str, content: str | None = None, ignore: str | None = None) -> Source:
    body = sniffing.unpack(body)
    media_type = sniffing.sniff(body, sniffing.declared_type(content_type), wide="utf-16" in content_type.lower())
    return Source(url, body, content_type, media_type, content, ignore)


def read(source: Source, *, listing: bool = False) -> Content:
    """`listing` says that the URL was announced as a sitemap or feed, so plain text is a list of URLs."""
    if listing and listings.is_url_list(source):
        return listings.read_url_list(source)
    if source.media_type not in _READERS:
        raise UnreadableError(f"unsupported type {source.media_type[:80]}")
    return _READERS[source.media_type](source)


def extract(
    url: str,
    body: bytes,
    content_type: str,
    *,
    content: str | None = None,
    ignore: str | None = None,
    listing: bool = False,
) -> Content:
    return read(identify(url, body, content_type, content, ignore), listing=listing)
