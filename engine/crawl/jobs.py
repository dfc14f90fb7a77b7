"""The few URLs of one host that are in memory: read ahead, under way, or waiting for another try."""

import time
from collections import deque
from typing import NamedTuple

from scrapy.http import Response

from engine import urls
from engine.crawl.context import Crawl
from engine.frontier import queue
from engine.frontier.queue import Known
from engine.policy.recipe import recipe
from engine.policy.scope import Seed

_IN_HAND_AT_ONCE = 200


class Job(NamedTuple):
    known: Known
    address: str
    attempt: int = 0
    not_before: float = 0.0
    via: tuple[Response, ...] = ()  # The redirects of a cookie check so far.

    @property
    def is_away(self) -> bool:
        """Whether this request is a hop of a cookie check, and not for the URL itself."""
        return bool(self.via) and urls.key(self.address) != urls.key(self.via[0].url)


class Jobs:
    def __init__(self, crawl: Crawl, host: int) -> None:
        self._crawl = crawl
        self._host = host
        self._ahead: deque[Job] = deque()
        self._retries: list[Job] = []
        self._state_has_more = True
        self._in_hand = False  # The last job needed no request, and such jobs come in crowds.
        self.taken: set[int] = set()  # Until their outcomes are committed.

    @property
    def is_dry(self) -> bool:
        return not self._ahead and not self._state_has_more

    def peek(self, due_by: float, read_ahead: int) -> Job | None:
        if not self._ahead and self._state_has_more:
            read_ahead = _IN_HAND_AT_ONCE if self._in_hand else read_ahead
            due = queue.due(self._crawl.database, self._host, due_by, read_ahead, self.taken)
            self._ahead.extend(Job(self._under_todays_recipe(known), known.address or known.url) for known in due)
            self._state_has_more = len(due) >= read_ahead
        if self._ahead and self._ahead[0].known.urgent:
            return self._ahead[0]
        if self._retries and self._retries[0].not_before <= time.monotonic():
            return self._retries[0]
        return self._ahead[0] if self._ahead else None

    def take(self, job: Job) -> None:
        (self._retries if job.attempt or job.via else self._ahead).remove(job)
        self.taken.add(job.known.id)
        self._in_hand = job.known.is_in_hand

    def retry(self, job: Job, after: float) -> None:
        self._retries.append(job._replace(attempt=job.attempt + 1, not_before=time.monotonic() + after))
        self._retries.sort(key=lambda waiting: waiting.not_before)

    def follow(self, hop: Job) -> None:
        self._retries.insert(0, hop._replace(not_before=0.0))

    def next_retry_in(self) -> float | None:
        return self._retries[0].not_before - time.monotonic() if self._retries else None

    def look_again(self, *, afresh: bool = False) -> None:
        """The state has gained URLs. With `afresh`, they may belong ahead of those already read."""
        self._state_has_more = True
        if afresh:
            self._ahead.clear()

    def _under_todays_recipe(self, known: Known) -> Known:
        seed = self._crawl.scope.decide(known.via or known.url)
        return known.under(recipe(seed if isinstance(seed, Seed) else None), self._crawl.database.now())
