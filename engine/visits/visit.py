"""The item that enters the pipelines: one URL's answer, with what is needed to make sense of it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from scrapy.http import Response

from engine.frontier import hosts
from engine.frontier.crawl_results import CrawlResult
from engine.frontier.database import Database
from engine.frontier.queue import UrlState
from engine.outcomes import Disposition
from engine.schedule.scope import Seed
from engine.schedule.traps import TrapWatch
from pipelines.extractors.content import Content
from pipelines.extractors.profile import SiteProfile

_FEWEST_TO_SAVE, _MOST_UNSAVED = 16, 500  # Pages.


class HostMemory:
    def __init__(self, database: Database, lease: hosts.Lease) -> None:
        self._database = database
        self._host = lease.id
        self._unsaved = 0
        self.root = lease.root
        self.traps = TrapWatch(lease.barren)
        self.missing_gist = lease.missing_gist
        self.start_gists: set[int] = set()  # One for each of the host's seeds.

    @cached_property
    def profile(self) -> SiteProfile:
        stored = hosts.load_profile(self._database, self._host)
        return SiteProfile.load(stored) if stored else SiteProfile()

    def learn(self, url: str, content: Content) -> None:
        self.profile.learn(url, content)
        self._unsaved += 1

    def save_if_due(self) -> None:
        """A crash may cost half of what is known at most, so a young profile is saved often."""
        if self._unsaved >= _FEWEST_TO_SAVE and self._unsaved >= min(self.profile.pages // 2, _MOST_UNSAVED):
            self.save()

    def save(self) -> None:
        if self._unsaved:
            hosts.save_profile(self._database, self._host, self.profile.dump())
            hosts.note(self._database, self._host, missing_gist=self.missing_gist, barren=self.traps.barren)
            self._unsaved = 0


@dataclass(frozen=True, slots=True, repr=False)
class Visit:
    known: UrlState
    at: float
    answer: Response | Disposition  # A result where there was no response.
    memory: HostMemory
    seed: Seed | None = None
    is_start: bool = False
    private: bool = False
    awaited: bool = False
    reader: "Callable[[Visit], Awaitable[CrawlResult]] | None" = None  # For anything but an ordinary page.

    def crawled(self, result: Disposition, **more: Any) -> CrawlResult:
        return CrawlResult(self.known, self.at, result, awaited=self.awaited, **more)
