"""What the parts of one crawl share."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from scrapy.crawler import Crawler
from xxhash import xxh3_64_intdigest

from engine.config import FILE_NAME
from engine.fetch.logins import Logins
from engine.frontier import reservations, seeds
from engine.frontier.database import StateError
from engine.frontier.hosts import Focus
from engine.frontier.runs import Run
from engine.frontier.status_updater import StatusUpdater
from engine.schedule.revisit import DAY
from engine.schedule.scope import Scope, Seed
from engine.stores import Stores

T = TypeVar("T")


class Crawl:
    def __init__(self, stores: Stores, run: Run, chosen: frozenset[str] | None, *, forever: bool) -> None:
        """`chosen` holds the seeds whose sites are crawled. None means every one that is not paused."""
        self.stores = stores
        self.config = stores.config
        self.database = stores.database
        self.run = run
        self.forever = forever
        self.chosen = chosen
        self.sites = self.config.sites  # A continuous crawl reads them again.
        self._reported: set[str] = set()
        self.revisit_all = False
        self.fault: Exception | None = None  # What ended the crawl early.
        self.on_commit: Callable[[set[int], set[int]], None] = lambda _urls, _hosts: None
        self.status_updater = StatusUpdater(self.database, run, self.config.pardosa_retire_days * DAY)
        self.scope_changed_at = float("-inf")  # By another command.
        self.load_scope()

    def load_scope(self) -> None:
        self.scope_version = seeds.scope_version(self.database)
        self.admission = seeds.load_admission(self.database, self.config)
        self.scope: Scope = self.admission.scope
        self.status_updater.use(self.admission)
        self.logins = Logins(self.sites, self.scope)
        self.focus = self._focus()
        focus = xxh3_64_intdigest(repr((self.forever, self.focus and sorted(self.focus))).encode()) >> 1
        if focus != self.run.focus and self.run.kind == "crawl" and not self.forever:
            reservations.reserve(self.database, self.run, self.focus)
        self.run.focus = focus

    def due_by(self) -> float:
        """A crawl that will end leaves what falls due after its start, or a large one would never end."""
        return self.database.now() if self.forever else self.run.started_at

    def delay_of(self, authority: str) -> float:
        """As the operator has set it."""
        own = [seed.delay for seed in self.scope.seeds_on(authority) if seed.delay is not None]
        return max(own, default=self.config.download_delay)

    async def retrying(self, call: Callable[[], T]) -> T:
        """Repeats a transaction for as long as the state is full, locked or away."""
        pause = 0.0
        while True:
            try:
                result = call()
            except StateError as error:
                self.stores.waiting(str(error))
                pause = min(2 * pause or 0.1, 5.0)
                await asyncio.sleep(pause)
            else:
                if pause:
                    self.stores.waiting(None)
                return result

    def _focus(self) -> Focus:
        asked = [it for it in self.scope.seeds if (not it.paused if self.chosen is None else it.url in self.chosen)]
        wanted = [seed for seed in asked if not self.logins.lacks(seed.url)]
        self._report([seed for seed in asked if self.logins.lacks(seed.url)])
        if wanted and len(wanted) == len(self.scope.seeds):
            return None
        return {root for seed in wanted for root in seed.roots()}

    def _report(self, without_login: list[Seed]) -> None:
        left = defaultdict(list)
        for seed in without_login:
            if seed.url in self.logins.faults:
                left[str(self.logins.faults[seed.url])].append(seed.url)
            elif seed.source != str(Path(FILE_NAME).absolute()):
                left[f"the login is in another folder's {FILE_NAME}"].append(seed.url)
            else:
                left[f"its login has not been read from {FILE_NAME}"].append(seed.url)
        lines = {f"Not crawled, since {cause}: {' '.join(addresses)}" for cause, addresses in left.items()}
        for line in sorted(lines - self._reported):
            self.stores.say(line)
        self._reported = lines


def crawl_of(crawler: Crawler) -> Crawl:
    crawl: Crawl = crawler.spider.crawl  # type: ignore[union-attr]
    return crawl
