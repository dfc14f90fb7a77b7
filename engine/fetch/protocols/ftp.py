"""FTP (RFC 959, 1738, 2428, 3659). Data connections go to the server's own address, whatever a PASV reply names."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from email.utils import format_datetime
from urllib.parse import quote, unquote_to_bytes

import aioftp
from scrapy import Request
from scrapy.http import Response

from engine.fetch.protocols.base import SessionHandler, StatusError, meaning_of, menu_page, one_line
from pipelines import urls

_ANONYMOUS = (b"anonymous", b"pardosa@")
_MAX_REPLY_LINES = 1000
_PLAIN = " !\"#$&'()*+,/:;<=>?@[\\]^`{|}"


class _Client(aioftp.Client):
    """Its text is Latin-1, which keeps each byte of a name in any encoding."""

    home = ""
    lacks: frozenset[str] = frozenset()  # Commands that this server has not understood.

    async def parse_response(self) -> tuple[aioftp.Code, list[str]]:
        # aioftp's own has no bound, and fails on a banner with a line that starts with a number.
        code, rest = await self.parse_line()
        if not code.isdigit():
            raise ValueError(code)
        for _ in range(_MAX_REPLY_LINES):
            if not rest.startswith("-"):
                return code, [rest.strip()]
            start, last = await self.parse_line()
            rest = last if start == code else "-"
        raise ValueError(code)

    async def ask(self, command: str | None, *, passing: tuple[str, ...] = ()) -> tuple[str, str]:
        code, (text,) = await self.command(command, "xxx", passing) or ("", [""])
        if code == "421":
            raise ConnectionResetError
        return code, text

    async def require(self, command: str | None, expected: str = "2") -> str:
        code, text = await self.ask(command, passing=("1xx",) if expected == "2" else ())
        if not code.startswith(expected):
            raise _refusal(code, text)
        return text

    async def open_data(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        code, text = ("", "") if "EPSV" in self.lacks else await self.ask("EPSV")
        if code == "229":
            _, port = self.parse_epsv_response(text)
        else:
            self.lacks |= {"EPSV"}
            _, port = self.parse_pasv_response(await self.require("PASV"))
        if not 1024 <= port <= 65535:
            raise StatusError(502, f"the server offers its data on port {port}, which belongs to another service")
        return await asyncio.open_connection(self.server_host, port)


class FtpHandler(SessionHandler[_Client]):
    async def open(self, address: str, port: int) -> _Client:
        client = _Client(encoding="latin-1")
        await aioftp.BaseClient.connect(client, address, port)
        return client

    async def log_in(self, session: _Client, login: tuple[bytes, bytes] | None) -> None:
        try:
            await session.command(None, "220", "120")
            await session.login(*(part.decode("latin-1") for part in login or _ANONYMOUS))
        except aioftp.StatusCodeError as error:
            code = error.received_codes[-1]
            is_busy = not code.startswith("5") or meaning_of(error.info[-1]) == 503
            raise StatusError(503 if is_busy else 401, f"FTP {code} {error.info[-1]}") from None
        await session.require("TYPE I")
        session.home = str(await session.get_current_directory()).rstrip("/")

    def hang_up(self, session: _Client) -> None:
        session.close()

    async def exchange(self, session: _Client, request: Request) -> Response:
        name = one_line(unquote_to_bytes(urls.path_and_query(request.url).partition("?")[0]))
        path = session.home + name.decode("latin-1")
        if path.endswith("/"):
            await session.require(f"CWD {path}")
            entries = sorted(_entries(session, await self._listing(session)))
            lines = ((unquote_to_bytes(entry), f"./{quote(unquote_to_bytes(entry))}") for entry in entries)
            return menu_page(request.url, b"Index of " + name, lines)
        code, size = await session.ask(f"SIZE {path}")
        if code != "213" and (await session.ask(f"CWD {path}"))[0].startswith("2"):
            return Response(request.url, 301, {"Location": f"{request.url}/"}, flags=["a folder, so it leads"])
        headers = {"Content-Type": self.wanted_type(path)}
        if code == "213":
            self.check_size(int(size))
            headers |= _validators(size, *await session.ask(f"MDTM {path}"))
        if "ETag" in headers and request.headers.get("If-None-Match") == headers["ETag"].encode():
            raise StatusError(304, "the same size and time")
        return Response(request.url, headers=headers, body=await self._transfer(session, f"RETR {path}"))

    async def _listing(self, client: _Client) -> bytes:
        if "MLSD" not in client.lacks:
            try:
                return await self._transfer(client, "MLSD")
            except StatusError:
                client.lacks |= {"MLSD"}
        return await self._transfer(client, "LIST")

    async def _transfer(self, client: _Client, command: str) -> bytes:
        reader, writer = await client.open_data()
        with closing(writer):
            await client.require(command, "1")
            body = await self.read_to_end(reader)
        await client.require(None)  # Only this says that the file is whole.
        return body


def _entries(client: _Client, listing: bytes) -> Iterator[str]:
    """Escaped names, with a slash after each folder's."""
    parse = client.parse_list_line if "MLSD" in client.lacks else client.parse_mlsx_line
    for line in listing.splitlines():
        with suppress(ValueError):  # Such as "total 12".
            path, facts = parse(quote(line, safe=_PLAIN).encode())
            kind = facts.get("type", "").lower()
            if path.name not in ("", "..") and kind not in ("cdir", "pdir"):
                yield f"{path.name}/" if kind == "dir" else path.name


def _validators(size: str, code: str, stamp: str) -> dict[str, str]:
    if code != "213" or not re.fullmatch(r"\d{14}(\.\d+)?", stamp):
        return {}
    modified = datetime.strptime(stamp[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    return {"ETag": f"{size} {stamp}", "Last-Modified": format_datetime(modified, usegmt=True)}


def _refusal(code: str, text: str) -> StatusError:
    said = meaning_of(text)
    if code == "530":
        status = 503 if said == 503 else 403
    elif code.startswith("4"):  # A passing fault, whatever its words.
        status = said if said in (403, 503) else 500
    else:
        status = said or (404 if code == "550" else 400)
    return StatusError(status, f"FTP {code} {text}")
