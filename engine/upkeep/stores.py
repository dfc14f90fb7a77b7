"""The crawl state and the index, opened together, with the way to tell the operator what is happening."""

from collections.abc import Callable
from functools import cached_property

from engine.config import Config
from engine.frontier.database import Database
from engine.index.bulk import BulkWriter
from engine.index.cluster import Cluster, connect

UPKEEP = "upkeep"  # The lock that whoever deletes or rewrites documents holds.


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
        return BulkWriter(self.cluster, self.waiting, revive=lambda: connect(self.config, self.say))

    def waiting(self, reason: str | None) -> None:
        if reason != self.waiting_for:
            self.say(f"Waiting, with nothing lost: {reason}" if reason else "The wait is over.")
        self.waiting_for = reason

    def say_once(self, message: str) -> None:
        if message != self._last_said:
            self.say(message)
        self._last_said = message
