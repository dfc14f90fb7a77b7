"""A continuous crawl takes up each edit of pardosa.toml's sites. After a faulty edit, the last good ones carry on."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from engine import config as configuration
from engine.config import FILE_NAME, Site
from engine.crawl import browser, lifecycle, logins, seeding
from engine.crawl.context import Crawl
from engine.crawl.threads import in_thread
from engine.errors import PardosaError
from engine.frontier.database import StateError


class Reloader:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._seen: bytes | None = None
        self._handled: bytes | None = None
        self._settings: dict[str, Any] | None = None
        self._faults = crawl.config.site_faults

    def edited_sites(self) -> tuple[Site, ...] | None:
        """A file may be caught half written, so an edit counts once two calls have seen it."""
        before, self._seen = self._seen, None
        with suppress(OSError):
            self._seen = Path(FILE_NAME).read_bytes()
        if self._seen is None or self._seen != before or self._seen == self._handled:
            return None
        self._handled, reported = self._seen, self._faults
        try:
            file = configuration.read_file()
        except PardosaError as error:
            self._refuse(str(error))
            return None
        if self._settings not in (None, file.settings):
            self._crawl.stores.say(f"The settings above the sites in {FILE_NAME} take effect at the next start.")
        self._settings, self._faults = file.settings, file.site_faults
        if file.site_faults:
            if file.site_faults != reported:
                self._refuse(file.site_faults[0])
            return None
        return file.sites if reported or file.sites != self._crawl.sites else None

    async def apply(self, sites: tuple[Site, ...]) -> None:
        crawl, before = self._crawl, self._crawl.sites
        try:
            named = await in_thread(lambda: self._store(sites))
        except PardosaError as error:
            crawl.sites = before
            if isinstance(error, StateError):
                self._handled = None
            else:
                self._refuse(str(error))
            return
        await crawl.patiently(crawl.load_scope)
        await in_thread(lambda: crawl.stores.patiently(lambda: lifecycle.take_up_scope(crawl, named)))
        crawl.stores.say(f"The sites in {FILE_NAME} have been read again.")

    def _store(self, sites: tuple[Site, ...]) -> list[str]:
        logins.check(sites)
        for site in sites:
            if site.javascript:
                browser.find_program(site.seeds[0])
        self._crawl.sites = sites  # First, so that no stored seed is ever without its login.
        return seeding.update(self._crawl.stores, sites)

    def _refuse(self, fault: str) -> None:
        self._faults = self._faults or (fault,)
        self._crawl.stores.say(f"{fault}. The crawl carries on with the sites as they were.")
