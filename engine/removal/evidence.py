"""A page leaves the index only on evidence that it is gone. An outage is not evidence until it has lasted months."""

from typing import NamedTuple

from engine.outcomes import FAILED, GOOD, MISSING, Outcome
from engine.schedule import revisit

_AT_ONCE = frozenset(
    {Outcome.GONE, Outcome.NOINDEX, Outcome.ROBOTS, Outcome.MOVED, Outcome.LISTING, Outcome.ATTACHMENT, Outcome.DROPPED}
)
_FAILURES_TO_RETIRE = 5  # Two bad days, months apart, are not a long failure.


class Standing(NamedTuple):
    """What a URL's past visits add up to."""

    interval: float | None = None
    misses: int = 0
    failures: int = 0
    failing_since: float | None = None


class Verdict(NamedTuple):
    standing: Standing
    wait: float
    remove: bool = False


def judge(
    before: Standing, outcome: Outcome, *, has_copy: bool, now: float, retire_after: float, age: float | None = None
) -> Verdict:
    if outcome in GOOD:
        if before.interval is None or outcome is Outcome.ADDED:
            interval = revisit.first_interval(age)
        else:
            interval = revisit.next_interval(before.interval, changed=outcome is Outcome.CHANGED)
        return Verdict(Standing(interval), interval)
    if outcome in MISSING:
        standing = Standing(before.interval, before.misses + 1)
        return Verdict(standing, min(revisit.DAY * standing.misses**2, revisit.LONGEST), standing.misses >= 2)
    if outcome in _AT_ONCE:
        return Verdict(Standing(before.interval), revisit.DAY if has_copy else 7 * revisit.DAY, remove=True)
    if outcome in FAILED or outcome is Outcome.IGNORED or has_copy:
        since = before.failing_since or now
        standing = Standing(before.interval, 0, before.failures + 1, since)
        retired = standing.failures >= _FAILURES_TO_RETIRE and now - since >= retire_after
        return Verdict(standing, revisit.after_failure(standing.failures), retired)
    if outcome in (Outcome.SIGN_IN, Outcome.SKIPPED):
        return Verdict(Standing(), 7 * revisit.DAY)
    return Verdict(Standing(), revisit.LONGEST if outcome is Outcome.UNSUPPORTED else revisit.DAY)
