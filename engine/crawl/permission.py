"""One host's robots.txt files, one for each scheme: read before anything else, and again each run and each day."""

from collections.abc import Sequence

import sqlalchemy as sql
from scrapy.http import Response

from engine import urls
from engine.crawl import robots_file
from engine.crawl.context import Crawl
from engine.crawl.fetcher import Fetcher
from engine.crawl.gate import Gate
from engine.crawl.headers import header
from engine.crawl.robots_file import Rules
from engine.crawl.threads import in_thread
from engine.frontier import hosts, queue, tables
from engine.policy import outcomes, politeness, robots
from engine.policy.outcomes import TRANSIENT, Outcome, Result
from engine.policy.robots import Robots

_MAX_FAILURES = 4096
_UNUSED_LIFETIME = 8 * robots.LIFETIME  # Long enough for a weekly crawl.
_SAME_MOMENT = 5.0


class Permission:
    def __init__(self, crawl: Crawl, fetcher: Fetcher, lease: hosts.Lease, gate: Gate) -> None:
        self._crawl = crawl
        self._fetcher = fetcher
        self._lease = lease
        self._gate = gate
        self._rules: dict[str, Rules] = {}
        self._attempts = 0
        self._crawl_delay = lease.crawl_delay
        self._read_at = 0.0  # Of a file that parks the host.

    @property
    def is_parked(self) -> bool:
        """Whether the host waits out a Crawl-delay that is longer than the life of the file which set it."""
        return self._crawl_delay > robots.LIFETIME and politeness.PATIENCE < self._gate.remaining() <= self._crawl_delay

    def next_reading(self) -> float:
        now = self._crawl.database.now()
        return (self._read_at if self._read_at > now - robots.LIFETIME else now) + robots.LIFETIME

    def refusal(self, url: str) -> Result | None:
        return self._rules[urls.scheme(url)].refusal(url, self._crawl.scope)

    def set_pace(self) -> None:
        self._fetcher.set_delay(self._gate, self._lease.name, self._crawl_delay)

    async def is_known(self, url: str, *, urgent: bool) -> bool:
        """Whether a copy is at hand that is recent enough. A submitted URL does not wait for this run's own."""
        crawl, origin = self._crawl, urls.origin(url)
        wanted_at = await self._wanted_at() if urgent else 0.0
        rules = self._rules.get(urls.scheme(url)) or (self._fetcher.unreachable_robots.get(origin) if urgent else None)
        if rules and rules.expires_at > crawl.database.now() and rules.read_at >= wanted_at:
            self._rules[urls.scheme(url)] = rules
            return True
        stored = await robots_file.stored(crawl, origin)
        if stored is None:
            return False
        now, is_slow = crawl.database.now(), self._gate.delay > politeness.PATIENCE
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
        answer = await robots_file.download(origin, self._in_turn)
        failures = self._fetcher.unreachable_robots
        failures.pop(origin, None)
        if isinstance(answer, Result):
            self._attempts += 1
            self._gate.pause(politeness.backoff(self._gate.delay, self._attempts))
            if answer.outcome not in TRANSIENT or self._attempts > crawl.config.retry_times:
                failure = answer._replace(detail=f"robots.txt: {answer.detail}")
                expires_at = crawl.database.now() + politeness.PATIENCE
                self._rules[urls.scheme(url)] = failures[origin] = Rules(failure, started, expires_at)
                if len(failures) > _MAX_FAILURES:
                    del failures[next(iter(failures))]
            return
        fresh = Robots(answer)
        stored = await crawl.patiently(lambda: hosts.load_robots(crawl.database, origin))
        if stored and stored.body != fresh.body:
            changed = await in_thread(lambda: self._reconsidered(origin, fresh))
            await crawl.patiently(lambda: queue.bring_forward_ids(crawl.database, changed))
        await crawl.patiently(lambda: robots_file.offer_sitemaps(crawl, origin, fresh))
        self._use(url, Rules(fresh, started, crawl.database.now() + robots.LIFETIME))
        await crawl.patiently(lambda: hosts.save_robots(crawl.database, origin, fresh.body, self._crawl_delay))

    async def fetch_while_parked(self, url: str) -> None:
        """Each day, and when the operator asks. Only this request is out of turn: pages keep to the delay."""
        crawl, gate, now = self._crawl, self._gate, self._crawl.database.now
        stored = await robots_file.stored(crawl, urls.origin(url))
        self._read_at = stored.read_at if stored else 0.0
        wanted_at = max(await self._wanted_at(), crawl.run.started_at if crawl.revisit_all else 0)
        if self._read_at > max(wanted_at, now() - robots.LIFETIME):
            return
        last_asked_at = now() + gate.remaining() - gate.delay
        gate.reset(delay=crawl.delay_of(self._lease.name))
        try:
            await self.fetch(url)
        finally:
            self.set_pace()
            gate.reset(delay=gate.delay)
            gate.pause(max(last_asked_at + gate.delay - now(), min(gate.delay, robots.LIFETIME / 2)))

    async def _wanted_at(self) -> float:
        return await self._crawl.patiently(lambda: hosts.robots_wanted_at(self._crawl.database, self._lease.name))

    def _is_unused(self, stored: Rules) -> bool:
        """Whether the last request to the host was the one for this copy."""
        last_asked_at = self._lease.next_allowed_at - self._gate.delay
        return max(last_asked_at - _SAME_MOMENT, self._crawl.database.now() - _UNUSED_LIFETIME) < stored.read_at

    def _use(self, url: str, rules: Rules) -> None:
        self._attempts, self._read_at = 0, rules.read_at
        self._rules[urls.scheme(url)] = rules
        self._crawl_delay = max(it.robots.delay for it in self._rules.values() if isinstance(it.robots, Robots))
        self.set_pace()

    async def _in_turn(self, url: str, via: Sequence[Response]) -> Response | Result:
        gate = self._fetcher.gate(urls.authority(url))
        if gate.remaining() > politeness.PATIENCE:
            return Result(Outcome.THROTTLED, f"it redirects to {urls.authority(url)}, which has asked us to wait")
        await gate.opened()
        gate.enter()
        try:
            answer = await self._fetcher.fetch(url, {}, robots.MAX_BYTES, via)
        finally:
            gate.leave()
        if (
            isinstance(answer, Response)
            and (result := outcomes.of_status(answer.status))
            and result.outcome in TRANSIENT
        ):
            gate.pause(politeness.retry_after(header(answer, b"Retry-After") or "", self._crawl.database.now()))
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
