"""Gives a busy crawl a second core: pages queue for one worker process, which parses them while the crawl goes on."""

import asyncio
import atexit
import socket
import time
from collections import deque
from contextlib import suppress

from engine.crawl import worker, workers
from pipelines.extractors import formats
from pipelines.extractors.content import Content
from pipelines.extractors.source import Source

_BUSY_SECONDS = 0.15  # Of parsing, in one second. A slower crawl is not worth a process.
_MAX_QUEUED = 300
_BUFFER_BYTES = 4 * 2**20  # So that the worker has pages while the crawl is too busy to send more.


class Lane:
    def __init__(self) -> None:
        self._second = 0
        self._spent = 0.0
        self._queued: deque[asyncio.Future[bytes | None]] = deque()
        self._requests: asyncio.StreamWriter | None = None
        self._listener: asyncio.Task[None] | None = None

    async def read(self, source: Source) -> Content:
        if self._requests is None or len(self._queued) >= _MAX_QUEUED:
            return self._read_here(source)
        self._queued.append(reply := asyncio.get_running_loop().create_future())
        self._requests.writelines(worker.framed(source))
        packed = await reply
        # If the worker died, each page that was queued is tried alone, so only the one that killed it fails.
        return await workers.shared().read(source) if packed is None else workers.content_in(packed)

    def _read_here(self, source: Source) -> Content:
        started = time.thread_time()
        content = formats.read(source)
        if (second := int(time.monotonic())) != self._second:
            self._second, self._spent = second, 0.0
        self._spent += time.thread_time() - started
        if self._listener is None and self._spent > _BUSY_SECONDS:
            self._listener = asyncio.create_task(self._listen())
        return content

    async def _listen(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            for end in (ours, theirs):
                with suppress(OSError):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            process = workers.start(theirs.fileno())
            atexit.register(process.kill)
            replies, requests = await asyncio.open_unix_connection(sock=ours.dup(), limit=_BUFFER_BYTES)
        try:
            self._requests = requests
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    packed = await replies.readexactly(int.from_bytes(await replies.readexactly(worker.LENGTH_BYTES)))
                    self._answer(packed)
        finally:
            self._requests = self._listener = None
            self._spent = 0.0
            while self._queued:
                self._answer(None)
            requests.close()
            workers.end(process)
            atexit.unregister(process.kill)

    def _answer(self, packed: bytes | None) -> None:
        if not (reply := self._queued.popleft()).cancelled():
            reply.set_result(packed)
