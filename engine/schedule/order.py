"""Crawl order, as Lycos had it: short URLs that many pages link to come first.

A URL's place in its host's queue is its due time. New URLs get times in the first days of 1970, so one index orders
both them and the revisits.
"""

import re
import time

from engine import urls

URGENT = 0.0
FIRST = 0.5
SAMPLE = 0.6  # A review waits for it.
SITEMAP = 0.75
BUILD_THEN_FETCH = 0.8  # Supplied content needs no request, so it never waits behind pages that do.
BUILD = 0.9
NEXT_PAGE = 0.95  # Of a harvest, whose token will not last.
PROBE = 5e5  # A search form waits for what its last probe found, to learn words from it.
NEW_BEFORE = 1e7

# These are still fetched, since /pkg/node.js may be a page, but after everything else.
_PROBABLY_NO_PAGE = re.compile(
    r"\.(?:png|jpe?g|gif|svg|webp|ico|tiff?|mp[34]|avi|mov|webm|ogg|wav|zip|[gx]z|tgz|bz2|tar|7z|rar|iso|exe|dmg|msi"
    r"|deb|rpm|jar|whl|css|js|woff2?)$",
    re.IGNORECASE,
)


def cost(url: str) -> float:
    """A new URL is due at 1 + cost / inbound links."""
    path = urls.path_and_query(url)
    penalty = 1e6 if _PROBABLY_NO_PAGE.match(path, path.rfind(".")) else 0
    return len(path) + 8.0 * (path.count("/") + path.count("=")) + penalty


def host_turn(url_due_at: float) -> float:
    """The due time of a host that has a URL due: long past, yet behind each host that has waited longer."""
    return URGENT if url_due_at == URGENT else time.time() // 10 / 100
