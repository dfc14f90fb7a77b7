"""Gets a robots.txt as RFC 9309 says, for a host's own queue and for what a visit asks of any other host."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from scrapy.http import Response

from engine import urls
from engine.crawl.context import Crawl
from engine.crawl.headers import redirect_target
from engine.frontier import discovery, hosts
from engine.policy import order, outcomes, robots
from engine.policy.admission import Found, Role
from engine.policy.outcomes import BROKEN, REDIRECTS, TRANSIENT, Outcome, Result
from engine.policy.robots import Robots
from engine.policy.scope import Scope


class Rules(NamedTuple):
    robots: Robots | Result  # A result says why the file could not be read.
    read_at: float
    expires_at: float

    def refusal(self, url: str, scope: Scope) -> Result | None:
        if isinstance(self.robots, Result):
            return self.robots
        return None if self.robots.allows(url) or scope.is_harvested(url) else Result(Outcome.ROBOTS)


async def stored(crawl: Crawl, origin: str) -> Rules | None:
    """The state's copy, however old."""
    row = await crawl.patiently(lambda: hosts.load_robots(crawl.database, origin))
    return Rules(Robots(row.body), row.fetched_at, row.fetched_at + robots.LIFETIME) if row else None


async def download(
    origin: str,
    get: Callable[[str, Sequence[Response]], Awaitable[Response | Result]],
    schemes: tuple[str, ...] = urls.SCHEMES,
) -> bytes | Result:
    """`get` makes one request in its host's turn, given the redirects so far. Those may lead only to `schemes`."""
    url = f"{origin}/robots.txt"
    via: list[Response] = []
    for _ in range(robots.MAX_REDIRECTS + 1):
        if isinstance(answer := await get(url, via), Result):
            return answer
        if (result := outcomes.of_status(answer.status)) and _keeps_out(url, result.outcome):
            return result._replace(detail=answer.flags[0]) if answer.flags else result
        target = redirect_target(answer)
        if not (target and target.startswith(schemes)):
            return answer.body
        url = target
        via.append(answer)
    return b""  # 2.3.1.2: after five redirects the file counts as unavailable.


def offer_sitemaps(crawl: Crawl, origin: str, rules: Robots) -> None:
    authority = urls.authority(f"{origin}/")
    if not any(seed.scope != "page" and seed.reaches(authority) for seed in crawl.scope.seeds_on(authority)):
        return
    named = filter(None, (urls.resolve(f"{origin}/", address) for address in rules.sitemaps))
    guessed = {f"{origin}/sitemap.xml": Role.GUESS} if origin.startswith(urls.WEB) else {}
    roles, root = guessed | dict.fromkeys(named, Role.LISTING), crawl.scope.root_of(authority)
    found = (Found(url, role=role, due_at=order.SITEMAP, root=root) for url, role in roles.items())
    discovery.offer(crawl.database, crawl.admission, found)


def _keeps_out(url: str, outcome: Outcome) -> bool:
    """Only "no such file" lets us in. HTTP may say that with any 4xx (2.3.1.3): object stores answer 403."""
    return outcome in TRANSIENT if url.startswith(urls.WEB) else outcome not in BROKEN | REDIRECTS
