"""Runs the review and the link pass beside the crawl, in a thread, one at a time."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

from engine.crawl.context import Crawl
from engine.crawl.threads import in_thread
from engine.errors import PardosaError
from engine.frontier import runs
from engine.upkeep import review, settle
from engine.upkeep.rescope import sweep

_REVIEW_SECONDS = 5.0
_BUSY_PASS_SECONDS = 600.0
_IN_FLIGHT_SECONDS = 300.0  # For this long after `pardosa remove`, a page of what it removed may still arrive.
_CHAPTER_SECONDS = 6 * 3600.0
_REST_FACTOR = 10  # A pass is followed by a rest this many times as long.


class Housekeeper:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._job: asyncio.Future[None] | None = None
        self._reviewed_at = self._passed_at = time.monotonic()
        self._rest = 0.0
        self._reviewed_after = -1

    def tend(self, *, idle: bool) -> None:
        if self._is_busy() or time.monotonic() - self._reviewed_at < (1.0 if idle else _REVIEW_SECONDS):
            return
        since_pass = time.monotonic() - self._passed_at
        due = since_pass > (self._rest if idle and self._crawl.forever else max(self._rest, _BUSY_PASS_SECONDS))
        self._start(self._review_and_pass if due and self._crawl.run.kind == "crawl" else self._review)

    def has_wound_up(self) -> bool:
        """Whether a review has run since the last commit. If not, one is started."""
        if self._is_busy():
            return False
        if self._reviewed_after == self._crawl.ledger.commits:
            return True
        self._start(self._review)
        return False

    def _is_busy(self) -> bool:
        if self._job and self._job.done():
            job, self._job = self._job, None
            self._reviewed_at = time.monotonic()
            try:
                job.result()
            except PardosaError as error:  # What it left undone is still marked, and is tried again.
                self._crawl.stores.say_once(f"Housekeeping is put off: {error}")
        return self._job is not None

    def _start(self, work: Callable[[], None]) -> None:
        self._reviewed_after = self._crawl.ledger.commits
        self._job = in_thread(work)

    def _review(self) -> None:
        crawl = self._crawl
        crawl.run.tally(review.review(crawl.stores, crawl.scope, crawl.run.started_at, crawl.due_by()))
        if time.monotonic() < crawl.scope_changed_at + _IN_FLIGHT_SECONDS:
            crawl.run.tally(Counter({review.REMOVED: sweep(crawl.stores)}))

    def _review_and_pass(self) -> None:
        self._review()
        started, run = time.monotonic(), self._crawl.run
        # Of several crawlers the eldest makes the passes, or each would make its own.
        others = runs.living(self._crawl.database, besides=run)
        if not any(other.id < run.id and other.kind == "crawl" for other in others):
            run.tally(settle.settle(self._crawl.stores))
        if self._crawl.forever and run.counts and self._crawl.database.now() - run.chapter_from > _CHAPTER_SECONDS:
            run.close_chapter()
        self._passed_at = time.monotonic()
        self._rest = max(_REST_FACTOR * (self._passed_at - started), _REVIEW_SECONDS)
