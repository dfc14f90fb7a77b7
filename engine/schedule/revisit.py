"""When to look again.

The interval grows by a step and shrinks by a factor, which settles near the square root of the time between a page's
changes. Following the rate itself would spend the fetches on pages that are stale again at once.
"""

HOUR = 3600.0
DAY = 24 * HOUR
SHORTEST = 6 * HOUR
LONGEST = 30 * DAY
_STEP = 0.5 * DAY
_SHRINK = 0.75


def first_interval(age: float | None) -> float:
    """`age` is the time since the page says that it last changed."""
    return DAY if age is None else min(max(age / 10, DAY), 7 * DAY)


def next_interval(interval: float, *, changed: bool) -> float:
    return max(interval * _SHRINK, SHORTEST) if changed else min(interval + min(_STEP, interval / 2), LONGEST)


def listing_interval(interval: float | None, *, changed: bool) -> float:
    """Sitemaps and feeds are cheap, and bring the news of everything else."""
    return min(max((interval or 2 * HOUR) * (0.5 if changed else 1.5), HOUR / 4), DAY)


def after_failure(failures: int) -> float:
    return min(300 * 3.0 ** min(failures - 1, 10), DAY)
