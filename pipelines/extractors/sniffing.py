"""What a body really is. Servers often send no type, a vague one, or one for every file."""

import re
import zlib

from w3lib.encoding import read_bom, to_unicode

from engine.errors import UnreadableError
from pipelines.extractors import documents
from pipelines.extractors.limits import MAX_UNPACKED

UNKNOWN = "application/octet-stream"
_DOWNLOADS = (f"application/{name}" for name in ("download", "x-download", "force-download", "binary", "unknown"))
VAGUE = frozenset({"", UNKNOWN, "binary/octet-stream", "unknown/unknown", "*/*", *_DOWNLOADS})
PACKED = frozenset({"application/gzip", "application/x-gzip", "application/gzip-compressed", "application/x-gunzip"})
XML = frozenset({"application/xml", "text/xml"})
SITEMAP = "application/sitemap+xml"
JSON_FEED = "application/feed+json"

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
# Download scripts print blank lines and warnings before the file.
_LATE_PDF = re.compile(rb".{1,1024}?%PDF-\d\.\d[\r\n]", re.S)
# A package is known by the name of its first member, which follows a header of 30 bytes.
_DOCUMENT = re.compile(
    rb"\W{0,32}%PDF-|\{\\rtf|\xd0\xcf\x11\xe0"
    rb"|PK\x03\x04.{26}(?:mimetype|\[Content_Types\]|(?:_rels|docProps|customXml|word|xl|ppt)/)",
    re.S,
)
_BINARY = re.compile(rb"[\x00-\x07\x0e-\x19\x1c-\x1f]")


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
        return JSON_FEED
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
