"""Works through one leased host's queue at that host's pace. Each URL that it takes ends in a recorded outcome."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from scrapy.http import Response

from engine.frontier import hosts
from engine.outcomes import Disposition, Outcome
from engine.schedule import order, politeness
from engine.schedule.fetcher import Fetcher
from engine.schedule.jobs import Bounces, Job, Jobs, Retries
from engine.schedule.robots_cache import HostRobots
from engine.schedule.scope import Role, Seed
from engine.schedule.sites import Crawl
from engine.schedule.throttles import Backpressure
from engine.sources import oai_pmh, registry
from engine.sources.records import IN_HAND
from engine.visits.visit import HostMemory, Visit


@dataclass(frozen=True)
class Services:
    crawl: Crawl
    fetcher: Fetcher
    backpressure: Backpressure
    deliver: Callable[[Visit], Awaitable[None]]  # Returns once the outcome is committed.
    check_lease: Callable[[], Awaitable[None]]  # Renews the run's leases if that is due.


class HostWorker:
    def __init__(self, services: Services, lease: hosts.Lease) -> None:
        self._services = services
        self._crawl = crawl = services.crawl
        self.lease = lease
        self.since = time.monotonic()
        self.yielding = False  # Set to make room for hosts that wait.
        self._jobs = Jobs(crawl, lease.id)
        self._memory = HostMemory(crawl.database, lease)
        self._throttle = services.fetcher.throttle(lease.name)
        self._throttle.pause(lease.next_allowed_at - crawl.database.now())
        self._throttle.epoch = lease.epoch
        if lease.abandoned_at:
            self._throttle.touch(ago=crawl.database.now() - lease.abandoned_at)
        self._permission = HostRobots(crawl, services.fetcher, lease, self._throttle)
        self._permission.set_pace()
        self._bounces = Bounces(crawl, services.fetcher.cookies, self._jobs)
        self._retries = Retries(crawl, self._throttle, self._jobs)
        self._probe: int | None = None

    @property
    def is_lost(self) -> bool:
        """Its lease has run out, so nothing more of it is fetched or stored."""
        return not self._crawl.run.holds(self.lease.epoch)

    async def work(self) -> None:
        self._server = await self._services.fetcher.servers.of(self.lease)
        if self._permission.is_parked and (job := await self._crawl.retrying(self._peek)):
            await self._permission.fetch_while_parked(job.address)
        async with asyncio.TaskGroup() as self._visits:
            while not self.yielding and not self.is_lost and self._throttle.remaining() <= politeness.PATIENCE:
                job = await self._crawl.retrying(self._peek)
                if job is None and not self._jobs.taken:
                    return
                if job is None or self._probe in self._jobs.taken:
                    await self._throttle.changed(self._jobs.next_retry_in() if job is None else 0.05)
                else:
                    await (self._build if job.known.is_in_hand else self._advance)(job)

    def look_again(self, *, urgent: bool = False, afresh: bool = False) -> None:
        self._jobs.look_again(afresh=urgent or afresh or self._throttle.delay > 0)
        if urgent:
            self._retries.forgive()
        if afresh:  # The site's delay may have changed.
            self._permission.set_pace()
        self._throttle.notify()

    def give_way(self) -> None:
        self.yielding = True
        self._throttle.notify()

    def release(self) -> None:
        self._throttle.epoch = None
        self._services.fetcher.servers.forget(self.lease)
        if self.is_lost:
            return
        self._memory.save()
        wait, database = self._throttle.remaining(), self._crawl.database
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
        slow = self._throttle.delay > 0.2 and not self._retries.given_up
        return self._jobs.peek(self._due_by(), read_ahead=2 if slow else 8 * self._throttle.width)

    async def _advance(self, job: Job) -> None:
        """Takes one step towards the job's outcome, or waits for the chance to."""
        throttle, permission = self._throttle, self._permission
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
        await self._services.backpressure.enter(urgent=job.known.urgent)
        if job != await self._crawl.retrying(self._peek) or not (refusal or await self._gate_is_open(wait=False)):
            self._services.backpressure.leave()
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
        throttle.enter()
        self._visits.create_task(self._visit(job))

    async def _build(self, job: Job) -> None:
        """Supplied content needs no request, so neither robots.txt nor the host's clock has a say."""
        await self._services.check_lease()
        await self._services.backpressure.enter(urgent=job.known.urgent)
        if job != await self._crawl.retrying(self._peek):
            self._services.backpressure.leave()
            return
        self._jobs.take(job)
        self._visits.create_task(self._conclude(job, self._crawl.database.now(), IN_HAND))
        await asyncio.sleep(0)  # So that the window counts it.

    async def _gate_is_open(self, *, wait: bool = True) -> bool:
        await self._services.check_lease()
        if self.is_lost:
            return False
        if self._throttle.is_open():
            return True
        if wait:
            await self._throttle.changed(
                self._throttle.remaining() if self._throttle.active < self._throttle.width else None
            )
        return False

    def _refusal(self, job: Job) -> Disposition | None:
        known = job.known
        if self._crawl.scope.is_banned(known.url):
            return Disposition(Outcome.BANNED)
        if known.doubtful and not known.has_copy and (reason := self._memory.traps.exhausted(known.url)):
            return Disposition(Outcome.TRAP, reason)
        return self._permission.refusal(job.address) or self._retries.given_up

    async def _visit(self, job: Job) -> None:
        at = self._crawl.database.now()
        try:
            answer = await self._ask(job)
        finally:
            self._throttle.leave()
            self._server.places.release()
        if answer is None:
            self._probe = None
            self._services.backpressure.leave()
            await self._remember_pause()
        else:
            await self._conclude(job, at, answer)

    async def _ask(self, job: Job) -> Response | Disposition | None:
        """None if the URL needs another request, which then waits for its turn."""
        fetcher = self._services.fetcher
        # Of a cookie check's own URLs, only the headers matter.
        headers, at_most = ({}, 1) if job.is_away else (job.known.conditions, None)
        answer = await fetcher.fetch(job.address, headers, at_most, job.via)
        if isinstance(answer, Response) and (
            hop := await self._crawl.retrying(partial(self._bounces.next_hop, job, answer))
        ):
            self._jobs.follow(hop)
            return None
        if job.is_away:
            if self._retries.reconsider(job, answer):
                return None
            answer, job = job.via[0], job._replace(address=job.via[0].url, via=())
        if isinstance(answer, Response):
            answer = await oai_pmh.past_redirects(fetcher.network, job.known, answer)
        return None if self._retries.reconsider(job, answer) else answer

    async def _remember_pause(self) -> None:
        """A pause beyond the delay must outlast a crash."""
        if (wait := self._throttle.remaining()) > self._throttle.delay and not self.is_lost:
            database = self._crawl.database
            allowed_at = database.now() + wait
            await self._crawl.retrying(lambda: hosts.note(database, self.lease.id, next_allowed_at=allowed_at))

    async def _conclude(self, job: Job, at: float, answer: Response | Disposition) -> None:
        backpressure, scope, known = self._services.backpressure, self._crawl.scope, job.known
        decision = scope.decide(known.via or known.url)
        seed = decision if isinstance(decision, Seed) else None
        private = self._crawl.logins.is_private(known.url)
        with backpressure.holding(len(answer.body) if isinstance(answer, Response) else 0):
            backpressure.leave()
            await self._remember_pause()
            awaited = known.urgent or backpressure.is_full or (self._jobs.is_dry and not self._throttle.active)
            awaited = awaited or known.id == self._probe
            reader = registry.reader_for(self._crawl, known, answer, seed)
            is_start = known.url in scope.starts
            visit = Visit(known, at, answer, self._memory, seed, is_start, private, awaited, reader)
            if not self.is_lost:
                await self._services.deliver(visit)
        self._jobs.taken.discard(known.id)
        if reader and not known.via:  # It may be due again at once.
            self._jobs.look_again(afresh=answer is not IN_HAND and self._throttle.delay > 0)
        self._throttle.notify()
