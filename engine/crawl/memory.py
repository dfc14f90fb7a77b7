"""What the crawl learns of a host from its pages. It is loaded and saved with the host's lease."""

from functools import cached_property

from engine.frontier import hosts
from engine.frontier.database import Database
from engine.policy.traps import TrapWatch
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
