"""Gets and keeps robots.txt files as RFC 9309 says: read before anything else, and again each run and each day."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from scrapy.http import Response

from engine import outcomes
from engine.fetch.headers import own_words, redirect_target
from engine.frontier import discovery, hosts, lookups, queue
from engine.frontier.database import Database
from engine.frontier.runs import Run
from engine.outcomes import BROKEN, REDIRECTS, TRANSIENT, Disposition, Outcome
from engine.schedule import politeness, robots
from engine.schedule.order import Priority
from engine.schedule.robots import Robots
from engine.schedule.scope import Admission, DiscoveredUrl, Role, Scope
from engine.schedule.sites import Sites
from engine.schedule.throttles import NamedLocks, Throttles
from engine.stores import Stores
from engine.threads import in_thread
from pipelines import urls

_MAX_FAILURES = 4096
_MAX_ORIGINS = 256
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


# Makes one request in its host's turn. It is given the URL, the page that it is for, and the redirects so far.
Get = Callable[[str, str | None, Sequence[Response]], Awaitable[Response | Disposition]]


class RobotsCache:
    def __init__(self, stores: Stores, run: Run, sites: Sites, throttles: Throttles, get: Get) -> None:
        self.stores, self.run, self.sites, self.throttles, self._get = stores, run, sites, throttles, get
        # By origin, so that submitting URLs cannot make us ask for a failing robots.txt again and again.
        self.unreachable: dict[str, Rules] = {}
        self._of_any_host: OrderedDict[str, Rules] = OrderedDict()
        self._locks = NamedLocks()

    async def refusal(self, url: str, page: str) -> Disposition | None:
        """For a request that is not from its host's own queue."""
        origin, authority = urls.origin(url), urls.authority(url)
        async with self._locks[origin]:
            if (rules := self._of_any_host.get(origin)) is None or rules.expires_at < self.stores.database.now():
                rules = self._of_any_host[origin] = await self._load(origin, page)
                if len(self._of_any_host) > _MAX_ORIGINS:
                    self._of_any_host.popitem(last=False)
        if isinstance(rules.robots, Robots) and rules.robots.delay > self.throttles.of_host(authority).delay:
            self.throttles.set_pace(authority, rules.robots.delay)
        return rules.refusal(url, self.sites.scope)

    async def stored(self, origin: str) -> Rules | None:
        """The state's copy, however old."""
        row = await self.stores.transact(lambda: hosts.load_robots(self.stores.database, origin))
        return Rules(Robots(row.body), row.fetched_at, row.fetched_at + robots.LIFETIME) if row else None

    async def download(self, origin: str, page: str | None = None) -> bytes | Disposition:
        """On behalf of a `page`, a redirect is followed on the web only."""
        url = f"{origin}/robots.txt"
        via: list[Response] = []
        self._of_any_host.pop(origin, None)
        for _ in range(robots.MAX_REDIRECTS + 1):
            if isinstance(answer := await self._get(url, page, via), Disposition):
                return answer
            if (result := outcomes.of_status(answer.status)) and _keeps_out(url, result.outcome):
                return result._replace(detail=own_words(answer) or result.detail)
            target = redirect_target(answer)
            if not (target and target.startswith(urls.WEB if page else urls.SCHEMES)):
                return answer.body
            url = target
            via.append(answer)
        return b""  # 2.3.1.2: after five redirects the file counts as unavailable.

    async def _load(self, origin: str, page: str) -> Rules:
        now = self.stores.database.now
        started, stored = now(), await self.stored(origin)
        if stored and stored.read_at > self.run.started_at and stored.expires_at > started:
            return stored
        if isinstance(answer := await self.download(origin, page), Disposition):
            return Rules(answer, started, now() + politeness.PATIENCE)
        return Rules(Robots(answer), started, now() + robots.LIFETIME)


def offer_sitemaps(database: Database, admission: Admission, origin: str, rules: Robots) -> None:
    authority = urls.authority(f"{origin}/")
    if not any(seed.scope != "page" and seed.reaches(authority) for seed in admission.scope.seeds_on(authority)):
        return
    named = filter(None, (urls.resolve(f"{origin}/", address) for address in rules.sitemaps))
    guessed = {f"{origin}/sitemap.xml": Role.GUESS} if origin.startswith(urls.WEB) else {}
    roles, root = guessed | dict.fromkeys(named, Role.LISTING), admission.scope.root_of(authority)
    found = (DiscoveredUrl(url, role=role, priority=Priority.SITEMAP, root=root) for url, role in roles.items())
    discovery.offer(database, admission, found)


def _keeps_out(url: str, outcome: Outcome) -> bool:
    """Only "no such file" lets us in. HTTP may say that with any 4xx (2.3.1.3): object stores answer 403."""
    return outcome in TRANSIENT if url.startswith(urls.WEB) else outcome not in BROKEN | REDIRECTS


class HostRobots:
    """A leased host's files, one for each scheme."""

    def __init__(self, cache: RobotsCache, lease: hosts.Lease) -> None:
        self._cache = cache
        self._stores, self._run, self._sites = cache.stores, cache.run, cache.sites
        self._database = cache.stores.database
        self._lease = lease
        self._throttle = cache.throttles.of_host(lease.name)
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
        now = self._database.now()
        return (self._read_at if self._read_at > now - robots.LIFETIME else now) + robots.LIFETIME

    def refusal(self, url: str) -> Disposition | None:
        return self._rules[urls.scheme(url)].refusal(url, self._sites.scope)

    def set_pace(self) -> None:
        self._cache.throttles.set_pace(self._lease.name, self._crawl_delay)

    async def is_known(self, url: str, *, urgent: bool) -> bool:
        """Whether a copy is at hand that is recent enough. A submitted URL does not wait for this run's own."""
        origin = urls.origin(url)
        wanted_at = await self._wanted_at() if urgent else 0.0
        rules = self._rules.get(urls.scheme(url)) or (self._cache.unreachable.get(origin) if urgent else None)
        if rules and rules.expires_at > self._database.now() and rules.read_at >= wanted_at:
            self._rules[urls.scheme(url)] = rules
            return True
        stored = await self._cache.stored(origin)
        if stored is None:
            return False
        now, is_slow = self._database.now(), self._throttle.delay > politeness.PATIENCE
        # A crawl that will end gets one request from a slow host, which must not always go on robots.txt.
        any_run = urgent or (is_slow and not self._run.revisit_all)
        if stored.expires_at > now and stored.read_at >= max(wanted_at, 0 if any_run else self._run.started_at):
            self._use(url, stored)
        elif is_slow and self._is_unused(stored) and not stored.refusal(url, self._sites.scope):
            self._use(url, stored._replace(expires_at=now + politeness.PATIENCE))
        else:
            return False
        return True

    async def fetch(self, url: str) -> None:
        """Makes one attempt. The caller has found the host's throttle open."""
        origin, started = urls.origin(url), self._database.now()
        answer = await self._cache.download(origin)
        failures = self._cache.unreachable
        failures.pop(origin, None)
        if isinstance(answer, Disposition):
            self._attempts += 1
            self._throttle.pause(politeness.backoff(self._throttle.delay, self._attempts))
            if answer.outcome not in TRANSIENT or self._attempts > self._stores.config.retry_times:
                failure = answer._replace(detail=f"robots.txt: {answer.detail}")
                expires_at = self._database.now() + politeness.PATIENCE
                self._rules[urls.scheme(url)] = failures[origin] = Rules(failure, started, expires_at)
                if len(failures) > _MAX_FAILURES:
                    del failures[next(iter(failures))]
            return
        fresh = Robots(answer)
        stored = await self._stores.transact(lambda: hosts.load_robots(self._database, origin))
        if stored and stored.body != fresh.body:
            changed = await in_thread(lambda: self._reconsidered(origin, fresh))
            await self._stores.transact(lambda: queue.bring_forward_ids(self._database, changed))
        await self._stores.transact(lambda: offer_sitemaps(self._database, self._sites.admission, origin, fresh))
        self._use(url, Rules(fresh, started, self._database.now() + robots.LIFETIME))
        await self._stores.transact(lambda: hosts.save_robots(self._database, origin, fresh.body, self._crawl_delay))

    async def fetch_while_parked(self, url: str) -> None:
        """Each day, and when the operator asks. Only this request is out of turn: pages keep to the delay."""
        throttle, now = self._throttle, self._database.now
        stored = await self._cache.stored(urls.origin(url))
        self._read_at = stored.read_at if stored else 0.0
        wanted_at = max(await self._wanted_at(), self._run.started_at if self._run.revisit_all else 0)
        if self._read_at > max(wanted_at, now() - robots.LIFETIME):
            return
        last_asked_at = now() + throttle.remaining() - throttle.delay
        throttle.reset(delay=self._sites.delay_of(self._lease.name))
        try:
            await self.fetch(url)
        finally:
            self.set_pace()
            throttle.reset(delay=throttle.delay)
            throttle.pause(max(last_asked_at + throttle.delay - now(), min(throttle.delay, robots.LIFETIME / 2)))

    async def _wanted_at(self) -> float:
        return await self._stores.transact(lambda: hosts.robots_wanted_at(self._database, self._lease.name))

    def _is_unused(self, stored: Rules) -> bool:
        """Whether the last request to the host was the one for this copy."""
        last_asked_at = self._lease.next_allowed_at - self._throttle.delay
        return max(last_asked_at - _SAME_MOMENT, self._database.now() - _UNUSED_LIFETIME) < stored.read_at

    def _use(self, url: str, rules: Rules) -> None:
        self._attempts, self._read_at = 0, rules.read_at
        self._rules[urls.scheme(url)] = rules
        self._crawl_delay = max(it.robots.delay for it in self._rules.values() if isinstance(it.robots, Robots))
        self.set_pace()

    def _reconsidered(self, origin: str, rules: Robots) -> list[int]:
        """The visited URLs on which the new file differs from what was done."""
        return [
            key
            for key, url, outcome in lookups.visited_on(self._database, self._lease.id)
            if urls.origin(url) == origin and rules.allows(url) == (outcome == Outcome.ROBOTS)
        ]
