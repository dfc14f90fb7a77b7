"""The process that reads bodies. It ends itself when one takes too much time or memory, or its parent has gone.

Requests and replies are MessagePack, each after its length. A reply is the content, or the reason that there is none.
"""

import gc
import os
import resource
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import IO

import msgspec
import psutil

from pipelines.extractors import formats
from pipelines.extractors.content import Content, Source, UnreadableError

OUT_OF_MEMORY = 99  # An exit status.
LENGTH_BYTES = 4
_WALL_CLOCK = 10  # Times the limit on CPU. A busy machine is not the file's fault.


def framed(message: object) -> tuple[bytes, bytes]:
    packed = msgspec.msgpack.encode(message)
    return len(packed).to_bytes(LENGTH_BYTES), packed


def send(pipe: IO[bytes], message: object) -> None:
    pipe.writelines(framed(message))
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes | None:
    """None once the other side has gone."""
    length = int.from_bytes(pipe.read(LENGTH_BYTES))
    packed = pipe.read(length)
    return packed if length and len(packed) == length else None


def main(parent: int, seconds: float, memory: int) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library that prints must not garble a reply.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # For one huge allocation, which the watch would see too late.
        resource.setrlimit(resource.RLIMIT_DATA, (2 * memory, 2 * memory))
    gc.freeze()
    gc.set_threshold(50_000)
    threading.Thread(target=_watch, args=(parent, memory), daemon=True).start()
    while request := receive(sys.stdin.buffer):
        # Neither signal has a handler, so each ends the process even in the middle of native code.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.setitimer(signal.ITIMER_REAL, _WALL_CLOCK * seconds)
        send(replies, _read(msgspec.msgpack.decode(request, type=Source)))
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)


def _read(source: Source) -> Content | str:
    try:
        return formats.read(source)
    except UnreadableError as error:
        return str(error)
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except Exception as error:
        return f"damaged: {type(error).__name__} while reading it"


def _watch(parent: int, memory: int) -> None:
    process = psutil.Process()
    while os.getppid() == parent and process.memory_info().rss <= memory:
        time.sleep(0.05)
    os._exit(OUT_OF_MEMORY)


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
