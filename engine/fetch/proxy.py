"""Fetching through an HTTP proxy. It is asked for a tunnel to an address that the guard has passed, never for a name.

A proxy that looked the name up itself could be given another, private address.
"""

import asyncio
import re
import socket
from base64 import b64encode
from contextlib import suppress
from typing import NamedTuple, Self

import aiohappyeyeballs
from yarl import URL

from engine.config import Config
from engine.errors import PardosaError
from engine.fetch.address_filter import FetchError, look_up
from engine.outcomes import Outcome

_MAX_REPLY = 16 * 1024
_HINTS = {403: ". It must allow CONNECT to that port", 407: ". Check the login in PARDOSA_PROXY"}


class Proxy(NamedTuple):
    host: str
    port: int
    headers: str

    @classmethod
    def of(cls, config: Config) -> Self | None:
        if not config.pardosa_proxy:
            return None
        text = config.pardosa_proxy.text.strip()
        with suppress(ValueError):
            url = URL(text if "://" in text else f"http://{text}")
            if url.scheme == "http" and url.raw_host and url.port and url.path_qs in ("", "/") and not url.fragment:
                login = b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
                return cls(url.raw_host, url.port, f"Proxy-Authorization: Basic {login}\r\n" if url.user else "")
        raise PardosaError("PARDOSA_PROXY takes a URL such as http://user:password@proxy.example.org:3128")

    async def tunnel(self, address: str, port: int) -> socket.socket:
        target = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
        try:
            connection = await aiohappyeyeballs.start_connection(await look_up(self.host, self.port))
        except OSError:
            raise FetchError(Outcome.UNREACHABLE, f"the proxy at {self.host}:{self.port} does not answer") from None
        try:
            status = await _ask(connection, f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{self.headers}\r\n")
            if status // 100 != 2:
                reason = f"the proxy answered {status or 'nothing'} for {target}{_HINTS.get(status, '')}"
                raise FetchError(Outcome.UNREACHABLE, reason)
        except BaseException:
            connection.close()
            raise
        return connection


async def _ask(connection: socket.socket, request: str) -> int:
    """The reply's status, or 0 if it has none."""
    loop, reply = asyncio.get_running_loop(), b""
    await loop.sock_sendall(connection, request.encode())
    while b"\r\n\r\n" not in reply and len(reply) < _MAX_REPLY and (part := await loop.sock_recv(connection, 4096)):
        reply += part
    status = re.match(rb"HTTP/1\.[01] (\d{3})", reply)
    return int(status[1]) if status else 0
