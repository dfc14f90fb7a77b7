"""From bytes to `Content`. A format is one module with `TYPES` and `read(source)`, named in `_FORMATS`.

A body's type is sniffed, since servers often send no type, a vague one, or one for every file.
"""

import re
import zlib
from collections.abc import Callable

from w3lib.encoding import read_bom, to_unicode

from pipelines.extractors import documents, html, listings, plain
from pipelines.extractors.content import MAX_UNPACKED, Content, Source, UnreadableError
from pipelines.extractors.html import check_selector

UNKNOWN = "application/octet-stream"
_DOWNLOADS = (f"application/{name}" for name in ("download", "x-download", "force-download", "binary", "unknown"))
VAGUE = frozenset({"", UNKNOWN, "binary/octet-stream", "unknown/unknown", "*/*", *_DOWNLOADS})
PACKED = frozenset({"application/gzip", "application/x-gzip", "application/gzip-compressed", "application/x-gunzip"})
XML = frozenset({"application/xml", "text/xml"})
_SIGNATURES = {
    b"%PDF-": documents.PDF,
    b"PK\x03\x04": documents.ZIP,
    b"\xd0\xcf\x11\xe0": documents.OLE,
    b"{\\rtf": documents.OFFICE["rtf"],
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}
_ROOTS = {
    b"urlset": listings.SITEMAP,
    b"sitemapindex": listings.SITEMAP,
    b"rss": "application/rss+xml",
    b"rdf": "application/rss+xml",
    b"feed": "application/atom+xml",
    b"entry": "application/atom+xml",
}
_HTML_STARTS = frozenset(b"html head body title meta link script style div p h1 h2 table a br font center".split())
_ROOT = re.compile(
    rb"(?:\s+|<\?[^>]*>|<!--.*?-->|<!doctype[^>\[]*(?:\[.*?\]\s*)?>)*+<(?:[\w.-]+:)?([\w.-]+)", re.I | re.S
)
# Download scripts print blank lines and warnings before the file.
_LATE_PDF = re.compile(rb".{1,1024}?%PDF-\d\.\d[\r\n]", re.S)
# A package is known by the name of its first member, which follows a header of 30 bytes.
_DOCUMENT = re.compile(
    rb"\W{0,32}%PDF-|\{\\rtf|\xd0\xcf\x11\xe0"
    rb"|PK\x03\x04.{26}(?:mimetype|\[Content_Types\]|(?:_rels|docProps|customXml|word|xl|ppt)/)",
    re.S,
)
_BINARY = re.compile(rb"[\x00-\x07\x0e-\x19\x1c-\x1f]")
__all__ = ["check_selector", "extract", "identify", "is_wanted", "read"]
_FORMATS = (html, plain, listings, documents)
_READERS: dict[str, Callable[[Source], Content]] = {
    media_type: module.read for module in _FORMATS for media_type in module.TYPES
}
# Any of these may turn out to be something readable.
_WORTH_A_LOOK = VAGUE | PACKED | XML | {"application/json"}
# Few ZIP archives are documents, and those show it in their first bytes.
_WANTED = (_READERS.keys() | _WORTH_A_LOOK) - {documents.ZIP}


def declared_type(content_type: str) -> str:
    media_type = re.split("[;,]", content_type, maxsplit=1)[0].strip(" \t\"'").lower()
    return media_type if "/" in media_type else ""


def starts_a_document(head: bytes) -> bool:
    return bool(_DOCUMENT.match(head))


def unpack(body: bytes) -> bytes:
    """The body, out of its gzip wrapping if it has one."""
    # Twice, since servers compress sitemap.xml.gz again, and may not say so.
    for _ in range(2):
        if body.startswith(b"\x1f\x8b"):
            try:
                body = zlib.decompressobj(31).decompress(body, MAX_UNPACKED + 1)
            except zlib.error:
                raise UnreadableError("damaged gzip file") from None
            if len(body) > MAX_UNPACKED:
                raise UnreadableError(f"unpacks to more than {MAX_UNPACKED // 2**20} MiB")
    return body


def sniff(body: bytes, declared: str, *, wide: bool = False) -> str:
    """`wide` says that the header names UTF-16, whose zero bytes are no sign of a binary file."""
    for signature, media_type in _SIGNATURES.items():
        if body.startswith(signature):
            return media_type
    head = body[:4096]
    if declared in documents.LABELS:
        # A login page, or a web page saved as .doc. Servers that know Excel call CSV files by its name.
        found = sniff(body, "")
        is_text = found == "text/plain" and declared in (documents.OFFICE["doc"], documents.OFFICE["xls"])
        return found if is_text or found in ("text/html", documents.PDF) else declared
    encoding, mark = read_bom(head)
    if encoding:
        head = to_unicode(head[len(mark or b"") :], encoding).encode()
    root = match[1].lower() if (match := _ROOT.match(head)) else b""
    if root in _ROOTS and (root != b"rdf" or b"purl.org/rss/" in head or b"netscape.com/rdf" in head):
        return _ROOTS[root]
    if head.lstrip().startswith(b"{") and b"jsonfeed.org" in body[:4096] + body[-4096:]:
        return listings.JSON_FEED
    vague = declared in VAGUE or declared in PACKED
    if root == b"html" or head[:200].lstrip().lower().startswith(b"<!doctype html"):
        return "text/html" if vague or declared in XML or declared == "text/plain" else declared
    if _LATE_PDF.match(head) and b"%%EOF" in body[-4096:]:
        return documents.PDF
    if not wide and (vague or declared.startswith("text/")) and len(_BINARY.findall(head, 0, 1024)) > _noise(head):
        return UNKNOWN
    if not vague:
        return declared
    return "text/html" if root in _HTML_STARTS else "application/xml" if root else "text/plain"


def _noise(head: bytes) -> int:
    """How many control bytes real text may have picked up."""
    return 4 + min(len(head), 1024) // 25


def is_wanted(content_type: str, head: bytes = b"") -> bool:
    """Whether a response with this header, and these first bytes, is worth downloading."""
    return declared_type(content_type) in _WANTED or starts_a_document(head)


def identify(url: str, body: bytes, content_type: str, content: str | None = None, ignore: str | None = None) -> Source:
    body = unpack(body)
    media_type = sniff(body, declared_type(content_type), wide="utf-16" in content_type.lower())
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
