"""Hands documents to worker processes, so that a file which crashes, stalls or swells costs only itself."""

import asyncio
import atexit
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache

import msgspec
import psutil

from engine.crawl import worker
from engine.crawl.threads import in_thread
from engine.errors import UnreadableError
from pipelines.extractors.content import Content
from pipelines.extractors.limits import MAX_DOCUMENT_MEMORY, MAX_DOCUMENT_SECONDS
from pipelines.extractors.source import Source

_MAX_WORKERS = 4
_INHERITED = ("PATH", "PYTHON", "LD_", "DYLD_")  # What reads strangers' files gets no secrets.

Process = subprocess.Popen[bytes]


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
        if status == worker.OUT_OF_MEMORY:
            return f"it takes more than {self._memory // 2**20:,} MiB of memory to read"
        return f"it crashed its reader, or asked for too much memory at once (status {status})"


@cache
def shared() -> Workers:
    workers = Workers()
    atexit.register(workers.close)
    return workers


def start(channel: int, seconds: float = MAX_DOCUMENT_SECONDS, memory: int = MAX_DOCUMENT_MEMORY) -> Process:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", worker.__name__, *map(str, (os.getpid(), seconds, memory))],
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
        worker.send(process.stdin, source)
    if (packed := worker.receive(process.stdout)) is None:
        process.wait()
    return packed


def end(process: Process) -> int:
    with suppress(BrokenPipeError), process:
        process.kill()
    return process.wait()
