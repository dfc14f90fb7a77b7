"""What a body really is. Servers often send no type, a vague one, or one for every file."""

import re
import zlib

from w3lib.encoding import read_bom, to_unicode

from engine.errors import UnreadableError
from pipelines.extractors.limits import MAX_UNPACKED

UNKNOWN = "application/octet-stream"
VAGUE = frozenset({"", UNKNOWN, "binary/octet-stream", "application/unknown", "unknown/unknown", "*/*"})
PACKED = frozenset({"application/gzip", "application/x-gzip", "application/gzip-compressed", "application/x-gunzip"})
XML = frozenset({"application/xml", "text/xml"})
SITEMAP = "application/sitemap+xml"
JSON_FEED = "application/feed+json"

_SIGNATURES = {
    b"%PDF-": "application/pdf",
    b"PK\x03\x04": "application/zip",
    b"\xd0\xcf\x11\xe0": "application/x-ole-storage",
    b"{\\rtf": "application/rtf",
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}
_ROOTS = {
    b"urlset": SITEMAP,
    b"sitemapindex": SITEMAP,
    b"rss": "application/rss+xml",
    b"rdf": "application/rss+xml",
    b"feed": "application/atom+xml",
    b"entry": "application/atom+xml",
}
_HTML_STARTS = frozenset(b"html head body title meta link script style div p h1 h2 table a br font center".split())
_ROOT = re.compile(
    rb"(?:\s+|<\?[^>]*>|<!--.*?-->|<!doctype[^>\[]*(?:\[.*?\]\s*)?>)*+<(?:[\w.-]+:)?([\w.-]+)", re.I | re.S
)
_BINARY = re.compile(rb"[\x00-\x07\x0e-\x19\x1c-\x1f]")


def declared_type(content_type: str) -> str:
    media_type = re.split("[;,]", content_type, maxsplit=1)[0].strip(" \t\"'").lower()
    return media_type if "/" in media_type else ""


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
            # Office formats share their containers, so there a specific declaration says more.
            container = media_type in ("application/zip", "application/x-ole-storage")
            specific = declared.startswith("application/") and declared not in VAGUE
            return declared if container and specific else media_type
    head = body[:4096]
    encoding, mark = read_bom(head)
    if encoding:
        head = to_unicode(head[len(mark or b"") :], encoding).encode()
    root = match[1].lower() if (match := _ROOT.match(head)) else b""
    if root in _ROOTS and (root != b"rdf" or b"purl.org/rss/" in head or b"netscape.com/rdf" in head):
        return _ROOTS[root]
    if head.lstrip().startswith(b"{") and b"jsonfeed.org" in body[:4096] + body[-4096:]:
        return JSON_FEED
    vague = declared in VAGUE or declared in PACKED
    if root == b"html" or head[:200].lstrip().lower().startswith(b"<!doctype html"):
        return "text/html" if vague or declared in XML or declared == "text/plain" else declared
    if not wide and (vague or declared.startswith("text/")) and len(_BINARY.findall(head, 0, 1024)) > _noise(head):
        return UNKNOWN
    if not vague:
        return declared
    return "text/html" if root in _HTML_STARTS else "application/xml" if root else "text/plain"


def _noise(head: bytes) -> int:
    """How many control bytes real text may have picked up."""
    return 4 + min(len(head), 1024) // 25
