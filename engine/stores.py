"""The crawl state and the index, opened together, with the way to tell the operator what is happening."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from engine.config import Config
from engine.errors import PardosaError
from engine.frontier.database import Database, StateError
from engine.index.bulk import BulkWriter, StoppedError
from engine.index.cluster import Cluster, ClusterDownError, connect

T = TypeVar("T")
MAINTENANCE = "upkeep"  # The lock that whoever deletes or rewrites documents holds.
_WRITERS = 3


class Stores:
    def __init__(self, config: Config, say: Callable[[str], None]) -> None:
        self.config = config
        self.say = say
        self.database = Database(config)
        self.waiting_for: str | None = None
        self._last_said: str | None = None

    @cached_property
    def cluster(self) -> Cluster:
        return connect(self.config, self.say)

    @cached_property
    def writer(self) -> BulkWriter:
        return BulkWriter(self.cluster, self.waiting, self._revive, may_write=self.database.confirm_locks)

    def retrying(self, work: Callable[[], T]) -> T:
        """Starts the work again for as long as the state or the cluster is away."""
        pause = 0.0
        while True:
            try:
                result = work()
            except (StateError, ClusterDownError) as error:
                self.waiting(str(error))
                with suppress(PardosaError):
                    self._revive()
                pause = min(2 * pause or 0.1, 5.0)
                if self.writer.stop.wait(pause):
                    raise StoppedError(f"stopped while waiting: {error}") from None
            else:
                if pause:
                    self.waiting(None)
                return result

    async def transact(self, transaction: Callable[[], T]) -> T:
        """For the event loop. Repeats the transaction for as long as the state is full, locked or away."""
        pause = 0.0
        while True:
            try:
                result = await self.database.run(transaction)
            except StateError as error:
                self.waiting(str(error))
                pause = min(2 * pause or 0.1, 5.0)
                await asyncio.sleep(pause)
            else:
                if pause:
                    self.waiting(None)
                return result

    def waiting(self, reason: str | None) -> None:
        if reason != self.waiting_for:
            self.say(f"Waiting, with nothing lost: {reason}" if reason else "The wait is over.")
        self.waiting_for = reason

    def say_once(self, message: str) -> None:
        if message != self._last_said:
            self.say(message)
        self._last_said = message

    def _revive(self) -> None:
        connect(self.config, self.say)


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
