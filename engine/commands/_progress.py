"""A crawl's progress: a live line on a terminal, and a plain one now and then elsewhere."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text
from scrapy.settings import BaseSettings

from engine.commands._terminal import plain
from engine.errors import PardosaError
from engine.frontier import queue
from engine.outcomes import FAILED, Outcome
from engine.schedule.lifecycle import Started

_PLAIN_SECONDS = 10.0


class Progress:
    def __init__(self, settings: BaseSettings) -> None:
        self.phase = "Crawling"
        self._console = Console(stderr=True, highlight=False, soft_wrap=True, force_terminal=sys.stderr.isatty())
        is_set = (settings.getpriority("LOGSTATS_INTERVAL") or 0) > 0
        self._plain_seconds = settings.getfloat("LOGSTATS_INTERVAL") if is_set else _PLAIN_SECONDS
        self._queued, self._count_again_at = 0, 0.0

    def say(self, message: str) -> None:
        self._console.print(Text(plain(message)))

    @contextmanager
    def showing(self, crawl: Started) -> Iterator[None]:
        done = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(crawl, done), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join(1)

    def _watch(self, crawl: Started, done: threading.Event) -> None:
        if not self._console.is_terminal:
            last = None
            while self._plain_seconds and not done.wait(self._plain_seconds):
                # A continuous crawl with nothing to do has nothing to say.
                if crawl.run.counts != last or not crawl.run.forever:
                    self.say(self._line(crawl))
                last = crawl.run.counts
            return
        spinner = Spinner("dots", Text(self.phase))
        with Live(spinner, console=self._console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
            while not done.wait(0.25):
                spinner.update(text=Text(plain(self._line(crawl))))
                live.refresh()

    def _line(self, crawl: Started) -> str:
        counts, seconds = crawl.run.counts, max(crawl.stores.database.now() - crawl.run.chapter_from, 0.001)
        done = sum(counts[outcome] for outcome in Outcome)
        parts = [f"{counts[outcome]:,} {outcome}" for outcome in (Outcome.ADDED, Outcome.CHANGED, Outcome.UNCHANGED)]
        parts += [f"{sum(counts[outcome] for outcome in FAILED):,} failed", f"{self._count_queued(crawl):,} queued"]
        waiting = f". Waiting: {crawl.stores.waiting_for}" if crawl.stores.waiting_for else ""
        return f"{self.phase}, {seconds:,.0f} s, {done / seconds:,.1f} URLs/s: {', '.join(parts)}{waiting}"

    def _count_queued(self, crawl: Started) -> int:
        """Counting a long queue is slow, so it gets a hundredth of the time at most."""
        if (started := time.monotonic()) >= self._count_again_at:
            with suppress(PardosaError):
                self._queued = queue.count_due(crawl.stores.database, crawl.sites.focus, crawl.run.due_by())
            self._count_again_at = started + max(1.0, 100 * (time.monotonic() - started))
        return self._queued
