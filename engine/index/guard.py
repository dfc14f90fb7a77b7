"""The local node's public port. Nothing that a web page can make a browser send gets past it.

The node has no login and checks neither Host nor Origin. So it listens where browsers refuse to connect, and this
relays to it the bytes of each request whose headers pass.
"""

import asyncio
import json
import re
import secrets
import socket
import sys
from contextlib import closing, suppress
from http import HTTPStatus

import httptools

from engine.errors import PardosaError

Address = tuple[str, int]
_BLOCKED_PORTS = (10080, 6566, 6665, 6666, 6667, 6668, 6669, 6697)  # Of the Fetch standard's "bad ports".
_OUR_NAMES = re.compile(rb"(localhost\.?|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_AS_ASCII = bytes(range(128)) + b"_" * 128  # curl sends accents in a query as typed, which the parser would refuse.
_CHUNK = 2**18
_LINGER_SECONDS = 2.0


def hidden_address() -> Address:
    """On Linux, where all of 127/8 is loopback, the address is also one that nobody can guess."""
    parts = (1 + secrets.randbelow(254) for _ in range(3))
    host = "127.{}.{}.{}".format(*parts) if sys.platform == "linux" else "127.0.0.1"
    for port in _BLOCKED_PORTS:
        with suppress(OSError), socket.create_server((host, port)):
            return host, port
    raise PardosaError(f"the local node needs one of these ports, and all are in use: {_BLOCKED_PORTS}")


async def relay(node: Address, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Serves one client's connection."""
    with closing(writer), suppress(OSError):
        try:
            replies, requests = await asyncio.open_connection(*node, limit=_CHUNK)
        except OSError:
            await _refuse(reader, writer, HTTPStatus.SERVICE_UNAVAILABLE, "the local node is starting")
            return
        with closing(requests):
            answering = asyncio.create_task(_pass_replies(replies, writer))
            try:
                await _pass_requests(reader, requests)
                await answering
            except httptools.HttpParserError as error:
                answering.cancel()
                if isinstance(error, httptools.HttpParserCallbackError):
                    reason = "the local node answers programs such as curl, at localhost or 127.0.0.1, and no web page"
                    await _refuse(reader, writer, HTTPStatus.FORBIDDEN, reason)
                else:
                    await _refuse(reader, writer, HTTPStatus.BAD_REQUEST, f"not valid HTTP: {error}")
            finally:
                answering.cancel()


class _Headers:
    def on_header(self, name: bytes, value: bytes) -> None:
        name, value = name.lower(), value.strip()
        if (
            name in (b"origin", b"referer")
            or (name == b"sec-fetch-site" and value != b"none")  # "none" is an address that the operator typed.
            or (name == b"host" and not _OUR_NAMES.fullmatch(value))  # A stranger's name, rebound to this machine.
        ):
            raise PermissionError


async def _pass_requests(reader: asyncio.StreamReader, node: asyncio.StreamWriter) -> None:
    """Every request is checked, since a browser uses one connection for many pages."""
    parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(_Headers())
    while data := await reader.read(_CHUNK):
        try:
            if parser:
                parser.feed_data(data.translate(_AS_ASCII))
        except httptools.HttpParserUpgrade:
            parser = None  # To HTTP/2 without TLS, which no browser speaks. A WebSocket would have had an Origin.
        if node.is_closing():
            break
        node.write(data)
        await node.drain()
    if not node.is_closing():
        node.write_eof()


async def _pass_replies(node: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while (data := await node.read(_CHUNK)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
    writer.close()


async def _refuse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, status: HTTPStatus, reason: str) -> None:
    body = json.dumps({"error": reason, "status": status.value}) + "\n"
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\nconnection: close\r\n"
    writer.write(f"{head}content-length: {len(body)}\r\n\r\n{body}".encode())
    async with asyncio.timeout(_LINGER_SECONDS):  # Closing on unread bytes would reset the connection, reply and all.
        while await reader.read(_CHUNK):
            pass
