"""Hands documents to worker processes, so that a file which crashes, stalls or swells costs only itself."""

import asyncio
import atexit
import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from functools import cache

import msgspec
import psutil
from scrapy.http import Response

from engine.errors import UnreadableError
from engine.fetch.headers import content_type
from engine.schedule.scope import Seed
from engine.stores import in_thread
from engine.visits import parser_process
from pipelines.extractors import documents, formats, html
from pipelines.extractors.content import Content
from pipelines.extractors.limits import MAX_DOCUMENT_MEMORY, MAX_DOCUMENT_SECONDS
from pipelines.extractors.source import Source

_MAX_WORKERS = 4
_INHERITED = ("PATH", "PYTHON", "LD_", "DYLD_")  # What reads strangers' files gets no secrets.
Process = subprocess.Popen[bytes]
_BUSY_SECONDS = 0.15  # Of parsing, in one second. A slower crawl is not worth a process.
_MAX_QUEUED = 300
_BUFFER_BYTES = 4 * 2**20  # So that the worker has pages while the crawl is too busy to send more.


class Workers:
    """A worker starts when a document finds none idle. There are at least two, so one slow file holds up no other."""

    def __init__(self, seconds: float = MAX_DOCUMENT_SECONDS, memory: int = MAX_DOCUMENT_MEMORY) -> None:
        self._seconds = seconds
        self._memory = memory
        self._turns = asyncio.Semaphore(min(max(os.cpu_count() or 0, 2), _MAX_WORKERS))
        self._idle: list[Process] = []

    async def read(self, source: Source) -> Content:
        async with self._turns:
            process = self._take()
            try:
                reply = await in_thread(lambda: _ask(process, source))
            except BaseException:
                process.kill()
                raise
            if reply is None:
                raise UnreadableError(self._cause(end(process)))
            # Memory that one file has left behind must not count against the next.
            if psutil.Process(process.pid).memory_info().rss > self._memory / 4:
                end(process)
            else:
                self._idle.append(process)
        return content_in(reply)

    def close(self) -> None:
        while self._idle:
            end(self._idle.pop())

    def _take(self) -> Process:
        while self._idle:
            if (process := self._idle.pop()).poll() is None:
                return process
            end(process)
        return start(subprocess.PIPE, self._seconds, self._memory)

    def _cause(self, status: int) -> str:
        if -status in (signal.SIGPROF, signal.SIGALRM):
            return f"it takes more than {self._seconds:g} s to read"
        if status == parser_process.OUT_OF_MEMORY:
            return f"it takes more than {self._memory // 2**20:,} MiB of memory to read"
        return f"it crashed its reader, or asked for too much memory at once (status {status})"


@cache
def shared() -> Workers:
    workers = Workers()
    atexit.register(workers.close)
    return workers


def start(channel: int, seconds: float = MAX_DOCUMENT_SECONDS, memory: int = MAX_DOCUMENT_MEMORY) -> Process:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", parser_process.__name__, *map(str, (os.getpid(), seconds, memory))],
        stdin=channel,
        stdout=channel,
        stderr=subprocess.DEVNULL,
        env={name: value for name, value in os.environ.items() if name.startswith(_INHERITED)},
        process_group=0,  # Ctrl-C is for the crawl, which finishes the files that it has begun.
    )


def content_in(reply: bytes) -> Content:
    content: Content | str = msgspec.msgpack.decode(reply, type=Content | str)
    if isinstance(content, str):
        raise UnreadableError(content)
    return content


def _ask(process: Process, source: Source) -> bytes | None:
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        parser_process.send(process.stdin, source)
    if (packed := parser_process.receive(process.stdout)) is None:
        process.wait()
    return packed


def end(process: Process) -> int:
    with suppress(BrokenPipeError), process:
        process.kill()
    return process.wait()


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
        self._requests.writelines(parser_process.framed(source))
        packed = await reply
        # If the worker died, each page that was queued is tried alone, so only the one that killed it fails.
        return await shared().read(source) if packed is None else content_in(packed)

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
            for side in (ours, theirs):
                with suppress(OSError):
                    side.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            process = start(theirs.fileno())
            atexit.register(process.kill)
            replies, requests = await asyncio.open_unix_connection(sock=ours.dup(), limit=_BUFFER_BYTES)
        try:
            self._requests = requests
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    packed = await replies.readexactly(
                        int.from_bytes(await replies.readexactly(parser_process.LENGTH_BYTES))
                    )
                    self._answer(packed)
        finally:
            self._requests = self._listener = None
            self._spent = 0.0
            while self._queued:
                self._answer(None)
            requests.close()
            end(process)
            atexit.unregister(process.kill)

    def _answer(self, packed: bytes | None) -> None:
        if not (reply := self._queued.popleft()).cancelled():
            reply.set_result(packed)


_lane = Lane()


def source_of(response: Response, seed: Seed | None) -> Source:
    selectors = (seed.content, seed.ignore) if seed else ()
    return formats.identify(response.url, response.body, content_type(response), *selectors)


async def content_of(source: Source, *, listing: bool = False, urgent: bool = False) -> Content:
    if source.media_type in documents.TYPES:
        return await shared().read(source)
    if source.media_type in html.TYPES and not listing and not urgent:
        return await _lane.read(source)
    return formats.read(source, listing=listing)
