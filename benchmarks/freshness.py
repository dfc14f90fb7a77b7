"""Simulates the revisit policy beside a fixed interval that spends as many fetches: python -m benchmarks.freshness

Each page changes at random moments at a rate of its own. Freshness is the share of the time that our copy is current.
"""

import math
import random
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

from engine.schedule import revisit
from engine.schedule.revisit import DAY, HOUR

_PAGES = 3000
_SPAN = 365 * DAY
_YEAR = 365 * DAY

# Each draws one page's mean time between changes.
_WEBS: dict[str, Callable[[random.Random], float]] = {
    "spread evenly, hours to years": lambda dice: math.exp(dice.uniform(math.log(HOUR), math.log(3 * _YEAR))),
    "a university: few busy, most still": lambda dice: dice.choices(
        (6 * HOUR, 2 * DAY, 7 * DAY, 45 * DAY, 2 * _YEAR), (2, 5, 10, 23, 60)
    )[0],
    "an archive with a news desk": lambda dice: dice.choices((2 * DAY, 10 * _YEAR), (1, 9))[0],
    "all alike, fortnightly": lambda _: 14 * DAY,
}


class Tally(NamedTuple):
    fetches: float
    freshness: float


def watch(mean_gap: float, first: float, then: Callable[[float, bool], float], dice: random.Random) -> Tally:
    now, interval, fetches, fresh = 0.0, first, 0, 0.0
    while now < _SPAN:
        lasts = dice.expovariate(1 / mean_gap)
        fresh += min(lasts, interval, _SPAN - now)
        now, interval, fetches = now + interval, then(interval, lasts < interval), fetches + 1
    return Tally(fetches, fresh / _SPAN)


def fixed_freshness(mean_gap: float, interval: float) -> float:
    return (1 - math.exp(-interval / mean_gap)) * mean_gap / interval


def main() -> None:
    print("| Rates of change | Fetches a page a year | Stale, our policy | Stale, fixed interval |\n|---|---|---|---|")
    for name, draw in _WEBS.items():
        dice = random.Random(1)
        gaps = [draw(dice) for _ in range(_PAGES)]
        # No page is assumed to say when it last changed, which would help the policy.
        first = revisit.first_interval(None)
        ours = [watch(gap, first, lambda was, hit: revisit.next_interval(was, changed=hit), dice) for gap in gaps]
        fetches, freshness = map(fmean, zip(*ours, strict=True))
        fixed = fmean(fixed_freshness(gap, _SPAN / fetches) for gap in gaps)
        print(f"| {name} | {fetches:.0f} | {1 - freshness:.1%} | {1 - fixed:.1%} |")


if __name__ == "__main__":
    main()
