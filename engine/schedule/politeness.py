"""How long a host is left alone."""

from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache

from engine.outcomes import HOST_TROUBLE, Outcome

# A crawl that will end waits this long for a host. Past it, the host's URLs are left for the next crawl.
PATIENCE = 300.0
MAX_PAUSE = 7 * 24 * 3600.0
_LEAST_BACKOFF = 0.25


def backoff(delay: float, strikes: int) -> float:
    """The pause after `strikes` different URLs have failed in a row."""
    return max(delay, _LEAST_BACKOFF) * 2.0 ** min(strikes, 4) / 2 if strikes else delay


def gives_up(last: Outcome, strikes: int) -> bool:
    """A 500 is more often one page's fault than the host's, so it takes more of them."""
    return strikes >= (8 if last in HOST_TROUBLE else 24)


def retry_after(header: str, now: float) -> float:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    header = header.strip()
    seconds = float(header) if header.isascii() and header.isdigit() else (http_time(header) or now) - now
    return min(max(seconds, 0.0), MAX_PAUSE)


@lru_cache(maxsize=256)  # A site's pages were often all written at once.
def http_time(header: str) -> float | None:
    try:
        moment = parsedate_to_datetime(header)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
