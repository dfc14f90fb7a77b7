"""What an operator should hear of after a crawl."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from engine.config import FILE_NAME
from engine.frontier import hosts as leases
from engine.frontier import lookups
from engine.frontier.database import Database
from engine.frontier.lookups import StoredUrl
from engine.outcomes import GOOD, Outcome
from engine.reports.url_report import moment
from engine.schedule import landings
from engine.schedule.politeness import PATIENCE

_MAX_LINES = 10


class SeedProblem(NamedTuple):
    seed: str
    cause: str
    has_no_pages: bool  # Nothing of its site is in the index.

    def __str__(self) -> str:
        return f"the seed {self.seed} {self.cause}" + (
            "" if self.has_no_pages else ". Its site's pages stay searchable"
        )


def seed_problems(database: Database, seeds: Sequence[str], *, finished: bool) -> list[SeedProblem]:
    problems = []
    sound = GOOD if finished else GOOD | {Outcome.QUEUED}
    for seed, hops in lookups.redirect_chains(database, seeds, unless=sound):
        if hops[-1].outcome in sound:
            continue
        last = hops[-1]
        # A start page may stay out of the index itself and still lead to pages.
        if last.outcome in (Outcome.NOINDEX, Outcome.LISTING) and (_has_led_to_a_page(database, last) or not finished):
            continue
        by_way_of = f"redirects to {last.url}, which " if len(hops) > 1 else ""
        has_no_pages = not any(hop.version or hop.removed_at for hop in hops) and not _has_led_to_a_page(database, last)
        problems.append(SeedProblem(seed, by_way_of + _cause(last, seed), has_no_pages))
    return problems


def lines(database: Database, focus: leases.Focus) -> Iterator[str]:
    for name, count in lookups.held_by_host(database, _MAX_LINES).items():
        yield (
            f"Held: {count:,} pages of {name} would go or be overwritten. "
            f"See `pardosa status {name}`; `pardosa confirm {name}` applies it."
        )
    for name, until in lookups.paused_hosts(database, focus, database.now() + PATIENCE / 2, _MAX_LINES).items():
        yield f"{name} has asked us to wait until {moment(until):%Y-%m-%d %H:%M} UTC, by Retry-After or Crawl-delay."


def _cause(row: StoredUrl, seed: str) -> str:
    if row.outcome in (Outcome.LOGIN_WALL, Outcome.SIGN_IN) or landings.is_sign_on(row.url, seed):
        return f"is a login wall. Give the site a login in {FILE_NAME}, or mend the one that it has"
    if row.target_id:
        return "redirects in a loop"
    if row.outcome == Outcome.QUEUED:
        return "has not been fetched: its host has asked us to wait"
    if row.outcome == Outcome.ROBOTS:
        remedy = (
            ". If it is an OAI-PMH repository that you may harvest, "
            f'add this to {FILE_NAME}, on three lines: [[site]] seeds = "{seed}" harvest = true'
        )
        return "is forbidden by robots.txt" + (remedy if re.search(r"oai|[?&]verb=", row.url, re.IGNORECASE) else "")
    if row.outcome == Outcome.LISTING:
        return "is a listing that has led to no page in scope. A wider scope may help"
    return f"gave no page: {row.result}"


def _has_led_to_a_page(database: Database, row: StoredUrl) -> bool:
    if row.outcome == Outcome.LISTING:
        return lookups.has_page(database)  # Its entries may be anywhere.
    return lookups.has_page(database, host=row.host_id, found_on=None if row.outcome == Outcome.NOINDEX else row.id)
