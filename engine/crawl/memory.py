"""What the crawl learns of a host from its pages. It is loaded and saved with the host's lease."""

import asyncio
import time
from functools import cached_property

from engine.frontier import copies, hosts
from engine.frontier.database import Database
from engine.frontier.visits import Original
from engine.policy.traps import TrapWatch
from pipelines.extractors.profile import SiteProfile

_MAX_BODIES = 10_000
_ON_ITS_WAY_SECONDS = 1.5  # Copies often arrive together, before the first has reached the index.

_FEWEST_TO_SAVE, _MOST_UNSAVED = 16, 500  # Pages.


class HostMemory:
    def __init__(self, database: Database, lease: hosts.Lease) -> None:
        self._database = database
        self._host = lease.id
        self._unsaved = 0
        self._first_with: dict[int, tuple[int, float]] = {}
        self.root = lease.root
        self.traps = TrapWatch(lease.barren)
        self.missing_gist = lease.missing_gist
        self.start_gists: set[int] = set()  # One for each of the host's seeds.

    @cached_property
    def profile(self) -> SiteProfile:
        stored = hosts.load_profile(self._database, self._host)
        return SiteProfile.load(stored) if stored else SiteProfile()

    async def original(self, likeness: int, key: int, body_hash: int | None) -> Original | None:
        """The indexed page that first had this likeness. If there was none, the URL `key` is now the first."""
        if len(self._first_with) > _MAX_BODIES:
            self._first_with.clear()
        first, stored_by = self._first_with.setdefault(likeness, (key, time.monotonic() + _ON_ITS_WAY_SECONDS))
        if first == key:
            return None
        while True:
            if (found := copies.original(self._database, first, body_hash)) or time.monotonic() > stored_by:
                return found
            await asyncio.sleep(_ON_ITS_WAY_SECONDS / 5)

    def learnt(self) -> None:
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
