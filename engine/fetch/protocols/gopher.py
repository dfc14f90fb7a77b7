"""Gopher (RFC 1436, 4266). It has no status codes, so an error is told from a document by its shape."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import closing
from urllib.parse import quote, unquote_to_bytes

from scrapy import Request
from scrapy.http import Response

from engine.fetch.address_filter import FetchError
from engine.fetch.protocols.base import ProtocolHandler, StatusError, meaning_of, menu_page, one_line
from engine.outcomes import Outcome
from pipelines import urls

_MENU, _TEXT, _HTML = b"1", b"0", b"h"
_FILES = b"9dPMX"  # Their names say what they hold.
_NO_LINK = b"i3278T+"  # Notes, errors, searches, terminal sessions and mirrors.
_LONGEST_ERROR = 2000
_ERROR = re.compile(
    rb"(?:i[^\r\n]*\t[^\r\n]*\r?\n)*3([^\t\r\n]*)\t[^\t\r\n]*\t[^\t\r\n]*\t\d"  # A menu with only an error in it.
    rb"|Error: ([^\r\n]*!)[^\r\n]*\s*(?:\Z|_{20})"  # Gophernicus's, for text.
    rb"|<!DOCTYPE HTML[^>]*>\s*<HTML>\s*<HEAD>.{0,200}<TITLE>Error: ([^<]*)",  # And for HTML.
    re.DOTALL,
)


class GopherHandler(ProtocolHandler):
    async def answer(self, request: Request) -> Response:
        path = urls.path_and_query(request.url)
        item = one_line(unquote_to_bytes("0robots.txt" if path == "/robots.txt" else path[1:]))
        kind, selector = item[:1] or _MENU, item[1:]
        if kind not in _MENU + _TEXT + _HTML + _FILES or b"\t" in selector:
            raise FetchError(Outcome.UNSUPPORTED, f"Gopher item type {quote(kind)}")
        media_type = (
            self.wanted_type(selector.decode("latin-1")) if kind in _FILES else "text/html" if kind == _HTML else ""
        )
        reader, writer = await self.connect(request.url, asyncio.open_connection)
        with closing(writer):
            writer.write(selector + b"\r\n")
            body = await self.read_to_end(reader)
        _check(body, kind)
        if kind == _MENU:
            return menu_page(request.url, _title(body) or selector or urls.host(request.url).encode(), _lines(body))
        return Response(request.url, headers={"Content-Type": media_type}, body=_text(body) if kind == _TEXT else body)


def _check(body: bytes, kind: bytes) -> None:
    if kind == _MENU and body.strip() != b"." and b"\t" not in body and not _ERROR.match(body):
        raise StatusError(500, "the reply is not a Gopher menu")
    error = _ERROR.match(body) if len(body) < _LONGEST_ERROR else None
    if error and not any(target for _, target in _lines(body)):
        words = error[error.lastindex or 0].decode(errors="replace")
        raise StatusError(meaning_of(words) or 400, f"Gopher: {words}")


def _text(body: bytes) -> bytes:
    """Only a server that ends text with a lone full stop doubles those that start a line."""
    if body.endswith((b"\n.\r\n", b"\n.\n")):
        return re.sub(rb"(?m)^\.\.", b".", body[: body.rindex(b".")])
    return body


def _title(menu: bytes) -> bytes:
    named = re.search(rb"(?m)^i([^\t\r\n]*)\tTITLE\t", menu) or re.match(
        rb"(?:i[^\w\r\n]*\t.*\n)*i([^\t\r\n]*[A-Za-z]{3}[^\t\r\n]*)\t", menu[:4000]
    )
    return named[1].strip(b" []=*-#") if named else b""


def _lines(menu: bytes) -> Iterator[tuple[bytes, str | None]]:
    for line in menu.splitlines():
        if line == b".":
            return
        kind, (text, *fields) = line[:1], line[1:].split(b"\t")
        if len(fields) < 3 or kind in _NO_LINK or not fields[2].strip().isdigit():
            yield text, None
        elif external := re.match(rb"/?URL:(.+)", fields[0]):
            yield text, quote(external[1], safe="%/:?#[]@!$&'()*+,;=")
        else:
            host = fields[1].strip().decode(errors="replace")
            authority = f"[{host}]" if ":" in host else host
            yield text, f"gopher://{authority}:{int(fields[2][:20])}/{quote(kind + fields[0], safe='/~:=,+@')}"
