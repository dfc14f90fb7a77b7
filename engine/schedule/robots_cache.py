"""Gets a robots.txt as RFC 9309 says, for a host's own queue and for what a visit asks of any other host."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sql
from scrapy.http import Response

from engine import outcomes, urls
from engine.fetch.headers import header, redirect_target
from engine.frontier import discovery, hosts, queue, tables
from engine.outcomes import BROKEN, REDIRECTS, TRANSIENT, Disposition, Outcome
from engine.schedule import order, politeness, robots
from engine.schedule.robots import Robots
from engine.schedule.scope import DiscoveredUrl, Role, Scope
from engine.schedule.sites import Crawl
from engine.schedule.throttles import HostThrottle
from engine.stores import in_thread

if TYPE_CHECKING:
    from engine.schedule.fetcher import Fetcher

_MAX_FAILURES = 4096
_UNUSED_LIFETIME = 8 * robots.LIFETIME  # Long enough for a weekly crawl.
_SAME_MOMENT = 5.0


class Rules(NamedTuple):
    robots: Robots | Disposition  # A result says why the file could not be read.
    read_at: float
    expires_at: float

    def refusal(self, url: str, scope: Scope) -> Disposition | None:
        if isinstance(self.robots, Disposition):
            return self.robots
        return None if self.robots.allows(url) or scope.is_harvested(url) else Disposition(Outcome.ROBOTS)


async def stored_rules(crawl: Crawl, origin: str) -> Rules | None:
    """The state's copy, however old."""
    row = await crawl.retrying(lambda: hosts.load_robots(crawl.database, origin))
    return Rules(Robots(row.body), row.fetched_at, row.fetched_at + robots.LIFETIME) if row else None


async def download(
    origin: str,
    get: Callable[[str, Sequence[Response]], Awaitable[Response | Disposition]],
    schemes: tuple[str, ...] = urls.SCHEMES,
) -> bytes | Disposition:
    """`get` makes one request in its host's turn, given the redirects so far. Those may lead only to `schemes`."""
    url = f"{origin}/robots.txt"
    via: list[Response] = []
    for _ in range(robots.MAX_REDIRECTS + 1):
        if isinstance(answer := await get(url, via), Disposition):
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
    found = (DiscoveredUrl(url, role=role, due_at=order.SITEMAP, root=root) for url, role in roles.items())
    discovery.offer(crawl.database, crawl.admission, found)


def _keeps_out(url: str, outcome: Outcome) -> bool:
    """Only "no such file" lets us in. HTTP may say that with any 4xx (2.3.1.3): object stores answer 403."""
    return outcome in TRANSIENT if url.startswith(urls.WEB) else outcome not in BROKEN | REDIRECTS


class HostRobots:
    def __init__(self, crawl: Crawl, fetcher: "Fetcher", lease: hosts.Lease, throttle: HostThrottle) -> None:
        self._crawl = crawl
        self._fetcher = fetcher
        self._lease = lease
        self._throttle = throttle
        self._rules: dict[str, Rules] = {}
        self._attempts = 0
        self._crawl_delay = lease.crawl_delay
        self._read_at = 0.0  # Of a file that parks the host.

    @property
    def is_parked(self) -> bool:
        """Whether the host waits out a Crawl-delay that is longer than the life of the file which set it."""
        return (
            self._crawl_delay > robots.LIFETIME
            and politeness.PATIENCE < self._throttle.remaining() <= self._crawl_delay
        )

    def next_reading(self) -> float:
        now = self._crawl.database.now()
        return (self._read_at if self._read_at > now - robots.LIFETIME else now) + robots.LIFETIME

    def refusal(self, url: str) -> Disposition | None:
        return self._rules[urls.scheme(url)].refusal(url, self._crawl.scope)

    def set_pace(self) -> None:
        self._fetcher.set_delay(self._throttle, self._lease.name, self._crawl_delay)

    async def is_known(self, url: str, *, urgent: bool) -> bool:
        """Whether a copy is at hand that is recent enough. A submitted URL does not wait for this run's own."""
        crawl, origin = self._crawl, urls.origin(url)
        wanted_at = await self._wanted_at() if urgent else 0.0
        rules = self._rules.get(urls.scheme(url)) or (self._fetcher.unreachable_robots.get(origin) if urgent else None)
        if rules and rules.expires_at > crawl.database.now() and rules.read_at >= wanted_at:
            self._rules[urls.scheme(url)] = rules
            return True
        stored = await stored_rules(crawl, origin)
        if stored is None:
            return False
        now, is_slow = crawl.database.now(), self._throttle.delay > politeness.PATIENCE
        # A crawl that will end gets one request from a slow host, which must not always go on robots.txt.
        any_run = urgent or (is_slow and not crawl.revisit_all)
        if stored.expires_at > now and stored.read_at >= max(wanted_at, 0 if any_run else crawl.run.started_at):
            self._use(url, stored)
        elif is_slow and self._is_unused(stored) and not stored.refusal(url, crawl.scope):
            self._use(url, stored._replace(expires_at=now + politeness.PATIENCE))
        else:
            return False
        return True

    async def fetch(self, url: str) -> None:
        """Makes one attempt. The caller has found the gate open."""
        crawl, origin, started = self._crawl, urls.origin(url), self._crawl.database.now()
        answer = await download(origin, self._in_turn)
        failures = self._fetcher.unreachable_robots
        failures.pop(origin, None)
        if isinstance(answer, Disposition):
            self._attempts += 1
            self._throttle.pause(politeness.backoff(self._throttle.delay, self._attempts))
            if answer.outcome not in TRANSIENT or self._attempts > crawl.config.retry_times:
                failure = answer._replace(detail=f"robots.txt: {answer.detail}")
                expires_at = crawl.database.now() + politeness.PATIENCE
                self._rules[urls.scheme(url)] = failures[origin] = Rules(failure, started, expires_at)
                if len(failures) > _MAX_FAILURES:
                    del failures[next(iter(failures))]
            return
        fresh = Robots(answer)
        stored = await crawl.retrying(lambda: hosts.load_robots(crawl.database, origin))
        if stored and stored.body != fresh.body:
            changed = await in_thread(lambda: self._reconsidered(origin, fresh))
            await crawl.retrying(lambda: queue.bring_forward_ids(crawl.database, changed))
        await crawl.retrying(lambda: offer_sitemaps(crawl, origin, fresh))
        self._use(url, Rules(fresh, started, crawl.database.now() + robots.LIFETIME))
        await crawl.retrying(lambda: hosts.save_robots(crawl.database, origin, fresh.body, self._crawl_delay))

    async def fetch_while_parked(self, url: str) -> None:
        """Each day, and when the operator asks. Only this request is out of turn: pages keep to the delay."""
        crawl, throttle, now = self._crawl, self._throttle, self._crawl.database.now
        stored = await stored_rules(crawl, urls.origin(url))
        self._read_at = stored.read_at if stored else 0.0
        wanted_at = max(await self._wanted_at(), crawl.run.started_at if crawl.revisit_all else 0)
        if self._read_at > max(wanted_at, now() - robots.LIFETIME):
            return
        last_asked_at = now() + throttle.remaining() - throttle.delay
        throttle.reset(delay=crawl.delay_of(self._lease.name))
        try:
            await self.fetch(url)
        finally:
            self.set_pace()
            throttle.reset(delay=throttle.delay)
            throttle.pause(max(last_asked_at + throttle.delay - now(), min(throttle.delay, robots.LIFETIME / 2)))

    async def _wanted_at(self) -> float:
        return await self._crawl.retrying(lambda: hosts.robots_wanted_at(self._crawl.database, self._lease.name))

    def _is_unused(self, stored: Rules) -> bool:
        """Whether the last request to the host was the one for this copy."""
        last_asked_at = self._lease.next_allowed_at - self._throttle.delay
        return max(last_asked_at - _SAME_MOMENT, self._crawl.database.now() - _UNUSED_LIFETIME) < stored.read_at

    def _use(self, url: str, rules: Rules) -> None:
        self._attempts, self._read_at = 0, rules.read_at
        self._rules[urls.scheme(url)] = rules
        self._crawl_delay = max(it.robots.delay for it in self._rules.values() if isinstance(it.robots, Robots))
        self.set_pace()

    async def _in_turn(self, url: str, via: Sequence[Response]) -> Response | Disposition:
        throttle = self._fetcher.throttle(urls.authority(url))
        if throttle.remaining() > politeness.PATIENCE:
            return Disposition(Outcome.THROTTLED, f"it redirects to {urls.authority(url)}, which has asked us to wait")
        await throttle.opened()
        throttle.enter()
        try:
            answer = await self._fetcher.fetch(url, {}, robots.MAX_BYTES, via)
        finally:
            throttle.leave()
        if (
            isinstance(answer, Response)
            and (result := outcomes.of_status(answer.status))
            and result.outcome in TRANSIENT
        ):
            throttle.pause(politeness.retry_after(header(answer, b"Retry-After") or "", self._crawl.database.now()))
        return answer

    def _reconsidered(self, origin: str, rules: Robots) -> list[int]:
        """The visited URLs on which the new file differs from what was done."""
        table = tables.urls.c
        visited = sql.select(table.id, table.url, table.outcome).where(
            table.host_id == self._lease.id, table.visited_at.is_not(None)
        )
        return [
            key
            for batch in self._crawl.database.stream(visited)
            for key, url, outcome in batch
            if urls.origin(url) == origin and rules.allows(url) == (outcome == Outcome.ROBOTS)
        ]
