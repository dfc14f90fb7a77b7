"""Runs a few jobs at once, so that the node indexes one batch while we prepare the next."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from engine.upkeep.stores import Stores

T = TypeVar("T")
_WRITERS = 3


def overlapped(stores: Stores, jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
    """The jobs' results, in order. If the caller gives up, so does any write that is waiting for the cluster."""
    running: deque[Future[T]] = deque()
    with ThreadPoolExecutor(_WRITERS) as pool:
        try:
            for job in jobs:
                running.append(pool.submit(job))
                if len(running) > _WRITERS:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except (KeyboardInterrupt, GeneratorExit):
            stores.writer.stop.set()
            raise
