"""The course of an OAI-PMH harvest: Identify, then ListRecords page by page. It always ends.

The next harvest starts from this one's date only if this one saw everything.
"""

from datetime import date, timedelta
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from engine.schedule.revisit import DAY
from pipelines.extractors.oai import Identity

FULL_EVERY = 30 * DAY  # This catches records that were released with an old date.
FULL_WITHOUT_DELETIONS_EVERY = 7 * DAY
_MAX_STRIKES = 8
_MAX_EMPTY_PAGES = 200
Window = tuple[str | None, str | None]  # `from` and `until`.


class Pass(Struct, frozen=True):
    """One harvest under way."""

    started_at: float
    next_since: str
    is_full: bool
    earliest: date
    latest: date
    windows: tuple[Window, ...]  # The first is being read.
    token: str | None = None
    strikes: int = 0  # Tokens lost since a window was last completed.
    pages: int = 0
    empty_pages: int = 0
    last_mark: int | None = None
    checkpoint: int | None = None
    problem: str = ""  # Why it has ended early.

    @property
    def is_over(self) -> bool:
        return bool(self.problem) or not self.windows


class Page(NamedTuple):
    mark: int  # Equal for pages with the same records.
    size: int
    token: str | None


def arguments(run: Pass, set_spec: str | None) -> dict[str, str]:
    if run.token:
        return {"verb": "ListRecords", "resumptionToken": run.token}
    since, until = run.windows[0]
    wanted = {"verb": "ListRecords", "metadataPrefix": "oai_dc", "from": since, "until": until, "set": set_spec}
    return {name: value for name, value in wanted.items() if value}


def needs_full(last_full_at: float | None, now: float, *, reports_deletions: bool, revisit_all: bool) -> bool:
    """Where deletions go unreported, only a full list shows what has gone."""
    if last_full_at is None or (revisit_all and not reports_deletions):
        return True
    return now - last_full_at >= (FULL_EVERY if reports_deletions else FULL_WITHOUT_DELETIONS_EVERY)


def after_page(run: Pass, page: Page) -> Pass:
    if page.token is None:
        return replace(_restarted(run, run.windows[1:]), strikes=0)
    # Some servers keep one token for a whole list, so a loop shows in the records. Brent's method finds any loop.
    if page.mark in (run.last_mark, run.checkpoint):
        return replace(run, problem="its resumption tokens lead in a circle")
    pages, empty = run.pages + 1, 0 if page.size else run.empty_pages + 1
    if empty > _MAX_EMPTY_PAGES:
        return replace(run, problem=f"it sent {_MAX_EMPTY_PAGES} empty pages in a row")
    checkpoint = page.mark if pages.bit_count() == 1 else run.checkpoint
    return replace(run, token=page.token, pages=pages, empty_pages=empty, last_mark=page.mark, checkpoint=checkpoint)


def after_refusal(run: Pass, reason: str) -> Pass:
    """A list whose token is lost starts again. If that fails too, it is asked for in halves, which are shorter."""
    (since, until), rest = run.windows[0], run.windows[1:]
    if run.token is None:
        # Every repository must take days, whatever it claims.
        by_day = since and "T" in since
        return _restarted(run, ((since and since[:10], until), *rest)) if by_day else replace(run, problem=reason)
    if run.strikes >= _MAX_STRIKES:
        return replace(run, problem=f"its resumption tokens keep failing: {reason}")
    first = date.fromisoformat(since[:10]) if since else run.earliest
    last = date.fromisoformat(until) if until else run.latest
    windows = run.windows
    if run.strikes and first < last:
        middle = first + (last - first) // 2
        halves = ((since and since[:10], middle.isoformat()), ((middle + timedelta(days=1)).isoformat(), until))
        windows = (*halves, *rest)
    return replace(_restarted(run, windows), strikes=run.strikes + 1)


def _restarted(run: Pass, windows: tuple[Window, ...]) -> Pass:
    return replace(run, windows=windows, token=None, pages=0, empty_pages=0, last_mark=None, checkpoint=None)


class HarvestProgress(Struct, frozen=True):
    identity: Identity | None = None
    since: str | None = None  # The next harvest's `from`.
    completed_at: float | None = None
    full_at: float | None = None
    run: Pass | None = None


def decode_progress(stored: bytes | None) -> HarvestProgress:
    return msgspec.msgpack.decode(stored, type=HarvestProgress) if stored else HarvestProgress()
