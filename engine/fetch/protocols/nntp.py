"""Newsgroups (RFC 3977, 4643, 5538). A group answers as a sitemap of its new articles."""

import asyncio
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from scrapy import Request
from scrapy.http import Response

from engine.fetch.protocols.base import SessionHandler, StatusError
from pipelines import urls
from pipelines.extractors.mail import MESSAGE

_PATH = re.compile(rb"/([^/?\0- ]*)(?:/(\d{1,18})?|\?articles=(\d{1,18})-(\d{1,18}))?")
_AT_ONCE = 50_000
_LONGEST_LINE = 2**22
# Article numbers are never used again, so a missing article is gone for good.
_STATUSES = {b"411": 404, b"423": 410, b"430": 410, b"480": 401, b"481": 401, b"482": 401, b"483": 403, b"502": 403}


class _Session(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def ask(self, command: bytes | None) -> list[bytes]:
        if command:
            self.writer.write(command + b"\r\n")
        reply = (await self.reader.readuntil()).split()
        if not reply[0].isdigit():
            raise ValueError(reply)
        if reply[0] in (b"400", b"205") and command:
            raise ConnectionResetError
        return reply

    async def require(self, command: bytes | None) -> list[bytes]:
        return _accepted(await self.ask(command))


class NntpHandler(SessionHandler[_Session]):
    async def answer(self, request: Request) -> Response:
        if urls.path_and_query(request.url) == "/robots.txt":
            raise StatusError(404, "news servers have none")
        return await super().answer(request)

    async def open(self, address: str, port: int) -> _Session:
        return _Session(*await asyncio.open_connection(address, port, limit=_LONGEST_LINE))

    async def log_in(self, session: _Session, login: tuple[bytes, bytes] | None) -> None:
        await session.require(None)
        await session.ask(b"MODE READER")
        if login and (await session.ask(b"AUTHINFO USER " + login[0]))[0] == b"381":
            await session.require(b"AUTHINFO PASS " + login[1])

    def hang_up(self, session: _Session) -> None:
        session.writer.close()

    async def exchange(self, session: _Session, request: Request) -> Response:
        path = _PATH.fullmatch(unquote_to_bytes(urls.path_and_query(request.url)))
        if path is None:
            raise StatusError(400, "not asked: the URL names no group and no article")
        group, number, first, last = path.groups()
        if not group or b"*" in group:
            await session.require(b"LIST ACTIVE " + group if group else b"LIST")
            names = (quote(line.split()[0]) for line in (await self._block(session)).splitlines() if line.strip())
            return _sitemap(request, (), (name for name in names if not re.match(r"(control|junk)(\.|$)", name)))
        _, _, _, highest, *_ = await session.require(b"GROUP " + group)
        if number:
            return await self._article(session, request, number)
        return await self._news(session, request, group, int(first or 0), min(int(highest), int(last or highest)))

    async def _article(self, session: _Session, request: Request, number: bytes) -> Response:
        seen = request.headers.get("If-None-Match")
        if seen and (await session.require(b"STAT " + number))[2] == seen:
            raise StatusError(304, "the same Message-ID")
        message_id = (await session.require(b"ARTICLE " + number))[2]
        headers = {"Content-Type": MESSAGE, "ETag": message_id}
        return Response(request.url, headers=headers, body=await self._block(session))

    async def _news(self, session: _Session, request: Request, group: bytes, first: int, last: int) -> Response:
        """The ETag is the last number that has been listed. A lower one now means that the group was renumbered."""
        seen = int(request.headers.get("If-None-Match") or -1)
        if seen == last:
            raise StatusError(304, "no new articles")
        first = seen + 1 if 0 <= seen < last else first
        if (await session.ask(b"LISTGROUP %s %d-%d" % (group, first, last)))[0] != b"211":
            await session.require(b"LISTGROUP " + group)  # Older servers take no range.
        numbers = sorted(number for number in map(int, (await self._block(session)).split()) if first <= number <= last)
        name, rest = quote(group), range(_AT_ONCE, len(numbers), _AT_ONCE)
        ranges = (f"{name}?articles={numbers[at]}-{numbers[at : at + _AT_ONCE][-1]}" for at in rest)
        return _sitemap(request, (f"{name}/{number}" for number in numbers[:_AT_ONCE]), ranges, str(last))

    async def _block(self, session: _Session) -> bytes:
        block = bytearray()
        while (line := await session.reader.readuntil()) not in (b".\r\n", b".\n"):
            block += line.removeprefix(b".")
            self.check_size(len(block))
        return bytes(block)


def _accepted(reply: list[bytes]) -> list[bytes]:
    if reply[0].startswith(b"2"):
        return reply
    status = _STATUSES.get(reply[0], 503 if reply[0].startswith(b"40") else 400)
    raise StatusError(status, f"NNTP {b' '.join(reply).decode(errors='replace')}")


def _sitemap(request: Request, pages: Iterable[str], listings: Iterable[str], etag: str | None = None) -> Response:
    entries = [f"<url><loc>/{path}</loc></url>" for path in pages]
    entries += [f"<sitemap><loc>/{path}</loc></sitemap>" for path in listings]
    headers = {"Content-Type": "application/xml; charset=utf-8", "ETag": etag or ""}
    return Response(request.url, headers=headers, body=f"<urlset>{''.join(entries)}</urlset>".encode())
