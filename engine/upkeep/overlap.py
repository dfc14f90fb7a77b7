"""Runs a few jobs at once, so that the node indexes one batch while we prepare the next."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from engine.upkeep.stores import Stores

_WRITERS = 3


def several_at_once(stores: Stores, jobs: Iterable[Callable[[], int]]) -> int:
    """Each job returns how many pages it wrote, and this returns their sum."""
    total = 0
    running: deque[Future[int]] = deque()
    with ThreadPoolExecutor(_WRITERS) as pool:
        try:
            for job in jobs:
                running.append(pool.submit(job))
                if len(running) > _WRITERS:
                    total += running.popleft().result()
            return total + sum(job.result() for job in running)
        except KeyboardInterrupt:
            stores.writer.stop.set()
            raise
