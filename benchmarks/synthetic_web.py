"""Any number of endless sites on one port of the loopback network, some of them slow or dead."""

import asyncio
import random
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address

from benchmarks.access_log import Hit

_FIRST = IPv4Address("127.64.0.1")
_WORDS = [a + b + c for a in ("ba", "de", "ki", "lo", "mu") for b in "lmnrst" for c in ("an", "el", "ir", "os", "um")]
# Seconds until a host answers a request for that path, or None if it hangs up.
Manner = Callable[[int, str], float | None]


class SyntheticWeb:
    def __init__(self, manner: Manner) -> None:
        self.hits: list[Hit] = []
        self._manner = manner
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")  # Any address, but loopback alone.
        self.socket.bind(("", 0))
        self.socket.listen(4096)
        self._port = self.socket.getsockname()[1]

    def authority(self, number: int) -> str:
        return f"{_FIRST + number}:{self._port}"

    async def talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        number = int(IPv4Address(writer.get_extra_info("sockname")[0])) - int(_FIRST)
        with suppress(OSError, EOFError, asyncio.CancelledError):
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
                status = 404 if path in ("/robots.txt", "/sitemap.xml") else 200
                self.hits.append(Hit(time.time(), str(number), status, path))
                if (wait := self._manner(number, path)) is None:
                    break
                await asyncio.sleep(wait)
                body = _page(f"{number}{path}") if status == 200 else ""
                head = f"HTTP/1.1 {status} -\r\nContent-Type: text/html\r\nContent-Length: {len(body)}\r\n\r\n"
                writer.write((head + body).encode())
        writer.close()


@contextmanager
def served(manner: Manner = lambda _host, _path: 0) -> Iterator[SyntheticWeb]:
    web, done = SyntheticWeb(manner), threading.Event()

    async def serve() -> None:
        server = await asyncio.start_server(web.talk, sock=web.socket, backlog=4096)
        await asyncio.to_thread(done.wait)
        server.close()

    threading.Thread(target=asyncio.run, args=(serve(),), daemon=True).start()
    try:
        yield web
    finally:
        done.set()


def _page(name: str) -> str:
    chance = random.Random(name)
    links = "".join(f'<a href="/{"-".join(chance.choices(_WORDS, k=3))}">{word}</a> ' for word in _WORDS[:5])
    return f"<title>{' '.join(chance.sample(_WORDS, 3))}</title><p>{' '.join(chance.choices(_WORDS, k=100))}<p>{links}"
