"""One host's robots.txt files, one for each scheme: read before anything else, and again each run and each day."""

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
from engine.frontier import discovery, hosts, queue, tables
from engine.policy import order, outcomes, politeness, robots
from engine.policy.admission import Found, Role
from engine.policy.outcomes import TRANSIENT, Outcome, Result
from engine.policy.robots import Robots


class Permission:
    def __init__(self, crawl: Crawl, fetcher: Fetcher, lease: hosts.Lease, gate: Gate) -> None:
        self._crawl = crawl
        self._fetcher = fetcher
        self._lease = lease
        self._gate = gate
        self._rules: dict[str, Rules] = {}
        self._attempts = 0

    def is_known(self, url: str) -> bool:
        rules = self._rules.get(urls.scheme(url))
        return rules is not None and rules.expires_at > self._crawl.database.now()

    def refusal(self, url: str) -> Result | None:
        return self._rules[urls.scheme(url)].refusal(url)

    def forget_failures(self) -> None:
        self._rules = {scheme: rules for scheme, rules in self._rules.items() if isinstance(rules.robots, Robots)}

    async def recall(self, url: str, *, urgent: bool) -> bool:
        """Uses the stored file if it is recent enough. A submitted URL does not wait for this run's own copy."""
        since = 0 if urgent else self._crawl.run.started_at
        if stored := await robots_file.stored(self._crawl, urls.origin(url), since=since):
            self._use(url, stored)
        return self.is_known(url)

    async def fetch(self, url: str) -> None:
        """Makes one attempt. The caller has found the gate open."""
        crawl, origin = self._crawl, urls.origin(url)
        answer = await robots_file.download(origin, self._in_turn)
        if isinstance(answer, Result):
            self._attempts += 1
            self._gate.pause(politeness.backoff(self._gate.delay, self._attempts))
            if answer.outcome not in TRANSIENT or self._attempts > crawl.config.retry_times:
                failure = answer._replace(detail=f"robots.txt: {answer.detail}")
                self._rules[urls.scheme(url)] = Rules(failure, crawl.database.now() + politeness.PATIENCE)
            return
        fresh = Robots(answer)
        stored = await crawl.patiently(lambda: hosts.load_robots(crawl.database, origin))
        if stored and stored.body != fresh.body:
            changed = await in_thread(lambda: self._reconsidered(origin, fresh))
            await crawl.patiently(lambda: queue.bring_forward_ids(crawl.database, changed))
        await crawl.patiently(lambda: discovery.offer(crawl.database, crawl.admission, self._sitemaps(origin, fresh)))
        self._use(url, Rules(fresh, crawl.database.now() + robots.LIFETIME))
        await crawl.patiently(lambda: hosts.save_robots(crawl.database, origin, fresh.body, self._crawl_delay()))

    def _use(self, url: str, rules: Rules) -> None:
        self._attempts = 0
        self._rules[urls.scheme(url)] = rules
        self._fetcher.set_delay(self._gate, self._lease.name, self._crawl_delay())

    def _crawl_delay(self) -> float:
        return max(rules.delay for rules, _ in self._rules.values() if isinstance(rules, Robots))

    async def _in_turn(self, url: str) -> Response | Result:
        gate = self._fetcher.gate(urls.authority(url))
        if gate.remaining() > politeness.PATIENCE:
            return Result(Outcome.THROTTLED, f"it redirects to {urls.authority(url)}, which has asked us to wait")
        await gate.opened()
        gate.enter()
        try:
            answer = await self._fetcher.fetch(url, {}, read_at_most=robots.MAX_BYTES)
        finally:
            gate.leave()
        if (
            isinstance(answer, Response)
            and (result := outcomes.of_status(answer.status))
            and result.outcome in TRANSIENT
        ):
            gate.pause(politeness.retry_after(header(answer, b"Retry-After") or "", self._crawl.database.now()))
        return answer

    def _sitemaps(self, origin: str, rules: Robots) -> list[Found]:
        if all(seed.scope == "page" for seed in self._crawl.scope.seeds_on(self._lease.name)):
            return []
        named = filter(None, (urls.resolve(f"{origin}/", address) for address in rules.sitemaps))
        guessed = {f"{origin}/sitemap.xml": Role.GUESS} if origin.startswith(urls.WEB) else {}
        roles = guessed | dict.fromkeys(named, Role.LISTING)
        return [Found(url, role=role, due_at=order.SITEMAP, root=self._lease.root) for url, role in roles.items()]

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
