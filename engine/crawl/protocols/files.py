"""Servers that send no content type: a file's type comes from its name, and a list of files becomes a page."""

from collections.abc import Iterable
from html import escape
from mimetypes import MimeTypes

from scrapy.http import Response

from engine.crawl import sources
from engine.crawl.guard import FetchError
from engine.policy.outcomes import Outcome
from pipelines.extractors.formats import is_wanted

_TYPES = MimeTypes()  # Python's own table, so that every machine decides alike.
for _ending in (".iso", ".deb", ".rpm", ".dmg", ".msi", ".7z", ".rar", ".jar", ".whl", ".img", ".zst"):
    _TYPES.add_type("application/x-archive", _ending)


def wanted_type(name: str) -> str:
    """The type to declare, which is empty if the body must tell. Refuses what is not worth downloading."""
    media_type, packing = _TYPES.guess_type(f"/{name}")
    if packing not in (None, "gzip"):
        raise FetchError(Outcome.UNSUPPORTED, f"packed with {packing}")
    if media_type is None or is_wanted(media_type) or media_type in sources.TYPES:
        return media_type or ""
    # Python takes rfc.1 for troff and run.sh for a program, and both read well as text.
    if media_type.startswith(("text/", "application/x-troff", "application/x-sh", "application/x-tex")):
        return ""
    raise FetchError(Outcome.UNSUPPORTED, media_type)


def menu_page(url: str, title: bytes, lines: Iterable[tuple[bytes, str | None]]) -> Response:
    """Each line is its text and where it leads. The bytes stay as they came, for the HTML reader to decode."""
    parts = [b"<!doctype html><title>%s</title><main>" % _escaped(title)]
    for text, target in lines:
        link = b'<a href="%s">%s</a>' % (escape(target).encode(), _escaped(text)) if target else _escaped(text)
        parts.append(b"<p>%s</p>" % link)
    return Response(url, headers={"Content-Type": "text/html"}, body=b"".join(parts))


def _escaped(text: bytes) -> bytes:
    return text.replace(b"&", b"&amp;").replace(b"<", b"&lt;")
