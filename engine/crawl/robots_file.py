"""Gets a robots.txt as RFC 9309 says, for a host's own queue and for what a page's scripts ask of any host."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from scrapy.http import Response

from engine import urls
from engine.crawl.context import Crawl
from engine.crawl.headers import location
from engine.frontier import hosts
from engine.policy import outcomes, robots
from engine.policy.outcomes import REDIRECTS, TRANSIENT, Outcome, Result
from engine.policy.robots import Robots


class Rules(NamedTuple):
    robots: Robots | Result  # A result says why the file could not be read.
    expires_at: float

    def refusal(self, url: str) -> Result | None:
        if isinstance(self.robots, Result):
            return self.robots
        return None if self.robots.allows(url) else Result(Outcome.ROBOTS)


async def stored(crawl: Crawl, origin: str, *, since: float) -> Rules | None:
    """The state's copy, if it was fetched after `since` and is still in date."""
    row = await crawl.patiently(lambda: hosts.load_robots(crawl.database, origin))
    if row and row.fetched_at > max(crawl.database.now() - robots.LIFETIME, since):
        return Rules(Robots(row.body), row.fetched_at + robots.LIFETIME)
    return None


async def download(
    origin: str, get: Callable[[str], Awaitable[Response | Result]], schemes: tuple[str, ...] = urls.SCHEMES
) -> bytes | Result:
    """`get` makes one request, in its host's turn. A redirect is followed only to one of `schemes`."""
    url = f"{origin}/robots.txt"
    for _ in range(robots.MAX_REDIRECTS + 1):
        if isinstance(answer := await get(url), Result):
            return answer
        result = outcomes.of_status(answer.status)
        if result and result.outcome in TRANSIENT:
            return result
        target = location(answer) if result and result.outcome in REDIRECTS else None
        if not (target and target.startswith(schemes)):
            return answer.body
        url = target
    return b""  # 2.3.1.2: after five redirects the file counts as unavailable.
