"""Crawl order. A host's queue is sorted by priority, then revisits by their due time and new URLs by their cost.

As in Lycos, short URLs that many pages link to cost least.
"""

import re
from enum import IntEnum

from pipelines import urls


class Priority(IntEnum):
    """Lowest first. A revisit waits for its due time, and all others are due at once. The numbers are stored."""

    URGENT = 0  # Submitted, and somebody waits for it.
    FIRST = 10  # Seeds, and pages that must be read again.
    SAMPLE = 20  # A review of removals waits for it.
    SITEMAP = 30
    BUILD_THEN_FETCH = 40  # A build from stored parts needs no request, so it never waits behind pages that do.
    BUILD = 50
    NEXT_PAGE = 60  # Of a harvest, whose token will not last.
    NEW = 70
    PROBE = 80  # A search form waits for the pages that its last probe found, to learn words from them.
    PROBABLY_NO_PAGE = 90
    LIKELY_WASTE = 95
    REVISIT = 100


# These are still fetched, since /pkg/node.js may be a page, but after everything else.
_PROBABLY_NO_PAGE = re.compile(
    r"\.(?:png|jpe?g|gif|svg|webp|ico|tiff?|mp[34]|avi|mov|webm|ogg|wav|zip|[gx]z|tgz|bz2|tar|7z|rar|iso|exe|dmg|msi"
    r"|deb|rpm|jar|whl|css|js|woff2?)$",
    re.IGNORECASE,
)


def place_of(url: str, priority: Priority | None = None) -> tuple[Priority, float]:
    """A URL's priority and cost. Only a new URL has a cost, which is later divided by the number of links to it."""
    if priority is not None and priority is not Priority.NEW:
        return priority, 0.0
    path = urls.path_and_query(url)
    priority = Priority.PROBABLY_NO_PAGE if _PROBABLY_NO_PAGE.match(path, path.rfind(".")) else Priority.NEW
    return priority, len(path) + 8.0 * (path.count("/") + path.count("="))
