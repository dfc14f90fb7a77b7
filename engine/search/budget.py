"""What searches may cost at once. Cheap ones run side by side. Costly ones run one at a time, the cheapest first.

A search's cost is in bytes: those of the pages that it reads, and a like amount for its other work. It grows as the
search finds out what it must do, and is declared before any large piece of work.
"""

import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from engine.errors import PardosaError

MB = 2**20
CHEAP = 4 * MB
_LARGE_STEP = 64 * MB  # A costly search that has begun can be refused only when its cost grows by this much at once.
DEADLINE_SECONDS = 20.0
# Each pair is for one visitor, who may be a whole campus, and for all of them.
_RUNNING = (3, 6)
IN_PROGRESS = (200, 400)
_BACKLOG = (256 * MB, 512 * MB)  # Of the costly searches that a new one would wait for.


class BusyError(PardosaError):
    """Too many searches are in progress. The same one may work in a moment."""

    def __init__(self, *, own: bool) -> None:
        super().__init__(f"too many searches are in progress{' from your address' * own}. Try again in a moment")
        self.own = own


class TooCostlyError(PardosaError):
    """The search would take too long, or its reply would be too large."""


class DeadlineError(TooCostlyError):
    def __init__(self) -> None:
        super().__init__("the search took too long. Try again, ask for fewer results, or use a simpler query")


@dataclass(eq=False)
class _Ticket:
    queue: "SearchQueue"
    visitor: Hashable
    deadline: float
    cost: int = 0
    running: threading.Event = field(default_factory=threading.Event)


_current: ContextVar[_Ticket | None] = ContextVar("search", default=None)


class SearchQueue:
    """Each search waits in its own thread. One that is refused is told so without waiting."""

    def __init__(self, seconds: float = DEADLINE_SECONDS) -> None:
        self._seconds = seconds
        self._searches: list[_Ticket] = []  # In order of arrival.
        self._lock = threading.Lock()

    @contextmanager
    def admitted(self, visitor: Hashable) -> Iterator[None]:
        search = _Ticket(self, visitor, time.monotonic() + self._seconds)
        with self._lock:
            _refuse_past(IN_PROGRESS, search, dict.fromkeys(self._searches, 1))
            self._searches.append(search)
            self._dispatch()
        token = _current.set(search)
        try:
            _wait(search)
            yield
        finally:
            _current.reset(token)
            with self._lock:
                self._searches.remove(search)
                self._dispatch()

    def charge(self, search: _Ticket, cost: int) -> None:
        with self._lock:
            was_cheap = search.cost <= CHEAP
            search.cost += cost
            if search.cost > CHEAP:
                if was_cheap or cost > _LARGE_STEP:
                    rivals = (each for each in self._searches if CHEAP < each.cost <= 2 * search.cost)
                    _refuse_past(_BACKLOG, search, {each: each.cost for each in rivals if each is not search})
                search.running.clear()
                self._dispatch()
        _wait(search)

    def _dispatch(self) -> None:
        costly = [search for search in self._searches if search.cost > CHEAP]
        if costly and not any(search.running.is_set() for search in costly):
            min(costly, key=lambda search: search.cost).running.set()
        cheap = [search for search in self._searches if search.cost <= CHEAP]
        running = Counter(search.visitor for search in cheap if search.running.is_set())
        while running.total() < _RUNNING[1]:
            waiting = (each for each in cheap if not each.running.is_set() and running[each.visitor] < _RUNNING[0])
            if not (chosen := min(waiting, key=lambda search: running[search.visitor], default=None)):
                break
            chosen.running.set()
            running[chosen.visitor] += 1


def charge(cost: int) -> None:
    """Declares work to come, and waits for its turn. A command's search, which has no rivals, never waits."""
    if search := _current.get():
        search.queue.charge(search, cost)


def give_way() -> None:
    """Lets a cheaper search run first. Call it between the steps of work that was already charged."""
    charge(0)


def seconds_left(most: float) -> float:
    search = _current.get()
    left = min(most, search.deadline - time.monotonic()) if search else most
    if left <= 0:
        raise DeadlineError
    return left


def _wait(search: _Ticket) -> None:
    left = search.deadline - time.monotonic()
    if left <= 0 or not search.running.wait(left):
        raise DeadlineError


def _refuse_past(limits: tuple[int, int], search: _Ticket, rivals: dict[_Ticket, int]) -> None:
    if sum(share for rival, share in rivals.items() if rival.visitor == search.visitor) >= limits[0]:
        raise BusyError(own=True)
    if sum(rivals.values()) >= limits[1]:
        raise BusyError(own=False)
