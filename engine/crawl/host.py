"""Works through one leased host's queue at that host's pace. Each URL that it takes ends in a recorded outcome."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from scrapy.http import Response

from engine.crawl import sources
from engine.crawl.bounces import Bounces
from engine.crawl.context import Crawl
from engine.crawl.fetched import Fetched
from engine.crawl.fetcher import Fetcher
from engine.crawl.jobs import Job, Jobs
from engine.crawl.memory import HostMemory
from engine.crawl.permission import Permission
from engine.crawl.retries import Retries
from engine.crawl.sources import oai
from engine.crawl.window import Window
from engine.frontier import hosts
from engine.policy import order, politeness
from engine.policy.admission import Role
from engine.policy.outcomes import Outcome, Result
from engine.policy.records import IN_HAND
from engine.policy.scope import Seed


@dataclass(frozen=True)
class Services:
    crawl: Crawl
    fetcher: Fetcher
    window: Window
    deliver: Callable[[Fetched], Awaitable[None]]  # Returns once the outcome is committed.
    check_lease: Callable[[], Awaitable[None]]  # Renews the run's leases if that is due.


class Host:
    def __init__(self, services: Services, lease: hosts.Lease) -> None:
        self._services = services
        self._crawl = crawl = services.crawl
        self.lease = lease
        self.since = time.monotonic()
        self.yielding = False  # Set to make room for hosts that wait.
        self._jobs = Jobs(crawl, lease.id)
        self._memory = HostMemory(crawl.database, lease)
        self._gate = services.fetcher.gate(lease.name)
        self._gate.pause(lease.next_allowed_at - crawl.database.now())
        self._gate.term = lease.term
        if lease.abandoned_at:
            self._gate.touch(ago=crawl.database.now() - lease.abandoned_at)
        self._permission = Permission(crawl, services.fetcher, lease, self._gate)
        self._permission.set_pace()
        self._bounces = Bounces(crawl, services.fetcher.cookies, self._jobs)
        self._retries = Retries(crawl, self._gate, self._jobs)
        self._probe: int | None = None

    @property
    def is_lost(self) -> bool:
        """Its lease has run out, so nothing more of it is fetched or stored."""
        return not self._crawl.run.holds(self.lease.term)

    async def work(self) -> None:
        self._server = await self._services.fetcher.servers.of(self.lease)
        if self._permission.is_parked and (job := await self._crawl.patiently(self._peek)):
            await self._permission.fetch_while_parked(job.address)
        async with asyncio.TaskGroup() as self._visits:
            while not self.yielding and not self.is_lost and self._gate.remaining() <= politeness.PATIENCE:
                job = await self._crawl.patiently(self._peek)
                if job is None and not self._jobs.taken:
                    return
                if job is None or self._probe in self._jobs.taken:
                    await self._gate.changed(self._jobs.next_retry_in() if job is None else 0.05)
                else:
                    await (self._build if job.known.is_in_hand else self._advance)(job)

    def look_again(self, *, urgent: bool = False, afresh: bool = False) -> None:
        self._jobs.look_again(afresh=urgent or afresh or self._gate.delay > 0)
        if urgent:
            self._retries.forgive()
        if afresh:  # The site's delay may have changed.
            self._permission.set_pace()
        self._gate.notify()

    def give_way(self) -> None:
        self.yielding = True
        self._gate.notify()

    def release(self) -> None:
        self._gate.term = None
        self._services.fetcher.servers.forget(self.lease)
        if self.is_lost:
            return
        self._memory.save()
        wait, database = self._gate.remaining(), self._crawl.database
        allowed_at = database.now() + max(wait, 0)
        not_before = allowed_at - politeness.PATIENCE / 2 if wait > politeness.PATIENCE / 2 else order.URGENT
        if self._permission.is_parked:
            not_before = min(not_before, self._permission.next_reading())
        hosts.release(
            database,
            self._crawl.run,
            self.lease.id,
            due_by=self._due_by(),
            not_before=not_before,
            next_allowed_at=allowed_at,
            missing_gist=self._memory.missing_gist,
            barren=self._memory.traps.barren or None,
        )

    def _due_by(self) -> float:
        return self._crawl.due_by() if hosts.is_within(self.lease, self._crawl.focus) else order.URGENT

    def _peek(self) -> Job | None:
        if self.is_lost:
            return None
        self._memory.save_if_due()
        slow = self._gate.delay > 0.2 and not self._retries.given_up
        return self._jobs.peek(self._due_by(), read_ahead=2 if slow else 8 * self._gate.width)

    async def _advance(self, job: Job) -> None:
        """Takes one step towards the job's outcome, or waits for the chance to."""
        gate, permission = self._gate, self._permission
        if not await permission.is_known(job.address, urgent=job.known.urgent):
            if await self._gate_is_open():
                await permission.fetch(job.address)
                await self._remember_pause()
                self._jobs.look_again(afresh=True)
            return
        refusal = self._refusal(job)
        if not refusal and not await self._gate_is_open():
            return
        await self._server.places.acquire()
        await self._services.window.enter(urgent=job.known.urgent)
        if job != await self._crawl.patiently(self._peek) or not (refusal or await self._gate_is_open(wait=False)):
            self._services.window.leave()
            self._server.places.release()
            return
        self._jobs.take(job)
        if refusal:
            self._server.places.release()
            answer = job.via[0] if job.is_away else refusal
            self._visits.create_task(self._conclude(job, self._crawl.database.now(), answer))
            return
        if job.known.role == Role.GUESS and not job.known.history and not job.attempt:
            self._probe = job.known.id  # Its answer decides what a soft 404 looks like, so pages wait for it.
        gate.enter()
        self._visits.create_task(self._visit(job))

    async def _build(self, job: Job) -> None:
        """Supplied content needs no request, so neither robots.txt nor the host's clock has a say."""
        await self._services.check_lease()
        await self._services.window.enter(urgent=job.known.urgent)
        if job != await self._crawl.patiently(self._peek):
            self._services.window.leave()
            return
        self._jobs.take(job)
        self._visits.create_task(self._conclude(job, self._crawl.database.now(), IN_HAND))
        await asyncio.sleep(0)  # So that the window counts it.

    async def _gate_is_open(self, *, wait: bool = True) -> bool:
        await self._services.check_lease()
        if self.is_lost:
            return False
        if self._gate.is_open():
            return True
        if wait:
            await self._gate.changed(self._gate.remaining() if self._gate.active < self._gate.width else None)
        return False

    def _refusal(self, job: Job) -> Result | None:
        known = job.known
        if self._crawl.scope.is_banned(known.url):
            return Result(Outcome.BANNED)
        if known.doubtful and not known.has_copy and (reason := self._memory.traps.exhausted(known.url)):
            return Result(Outcome.TRAP, reason)
        return self._permission.refusal(job.address) or self._retries.given_up

    async def _visit(self, job: Job) -> None:
        at = self._crawl.database.now()
        try:
            answer = await self._ask(job)
        finally:
            self._gate.leave()
            self._server.places.release()
        if answer is None:
            self._probe = None
            self._services.window.leave()
            await self._remember_pause()
        else:
            await self._conclude(job, at, answer)

    async def _ask(self, job: Job) -> Response | Result | None:
        """None if the URL needs another request, which then waits for its turn."""
        fetcher = self._services.fetcher
        # Of a cookie check's own URLs, only the headers matter.
        headers, at_most = ({}, 1) if job.is_away else (job.known.conditions, None)
        answer = await fetcher.fetch(job.address, headers, at_most, job.via)
        if isinstance(answer, Response) and (
            hop := await self._crawl.patiently(partial(self._bounces.next_hop, job, answer))
        ):
            self._jobs.follow(hop)
            return None
        if job.is_away:
            if self._retries.reconsider(job, answer):
                return None
            answer, job = job.via[0], job._replace(address=job.via[0].url, via=())
        if isinstance(answer, Response):
            answer = await oai.past_redirects(fetcher.network, job.known, answer)
        return None if self._retries.reconsider(job, answer) else answer

    async def _remember_pause(self) -> None:
        """A pause beyond the delay must outlast a crash."""
        if (wait := self._gate.remaining()) > self._gate.delay and not self.is_lost:
            database = self._crawl.database
            allowed_at = database.now() + wait
            await self._crawl.patiently(lambda: hosts.note(database, self.lease.id, next_allowed_at=allowed_at))

    async def _conclude(self, job: Job, at: float, answer: Response | Result) -> None:
        window, scope, known = self._services.window, self._crawl.scope, job.known
        decision = scope.decide(known.via or known.url)
        seed = decision if isinstance(decision, Seed) else None
        private = self._crawl.logins.is_private(known.url)
        with window.holding(len(answer.body) if isinstance(answer, Response) else 0):
            window.leave()
            await self._remember_pause()
            awaited = known.urgent or window.is_full or (self._jobs.is_dry and not self._gate.active)
            awaited = awaited or known.id == self._probe
            reader = sources.reader_for(self._crawl, known, answer, seed)
            is_start = known.url in scope.starts
            fetched = Fetched(known, at, answer, self._memory, seed, is_start, private, awaited, reader)
            if not self.is_lost:
                await self._services.deliver(fetched)
        self._jobs.taken.discard(known.id)
        if reader and not known.via:  # It may be due again at once.
            self._jobs.look_again(afresh=answer is not IN_HAND and self._gate.delay > 0)
        self._gate.notify()
