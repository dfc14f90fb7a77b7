"""Leases due hosts and sets each to work on its own, so a slow one holds up no other. Ends when none is due."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from scrapy.crawler import Crawler

from engine import maintenance
from engine.config import Site
from engine.errors import PardosaError
from engine.frontier import hosts, reservations, runs, seeds
from engine.frontier.database import StateError
from engine.outcomes import Disposition, Outcome
from engine.removal import review
from engine.schedule.fetcher import Fetcher
from engine.schedule.host_worker import HostWorker, Services
from engine.schedule.lifecycle import Reloader
from engine.schedule.rescope import sweep
from engine.schedule.sites import Crawl
from engine.schedule.throttles import Backpressure
from engine.stores import in_thread
from engine.visits.visit import Visit

MAX_HOSTS = 1024
_TURN_SECONDS = 120.0
_POLL_SECONDS = 0.1
_LOOK_ROUND_SECONDS = 1.0
_REVIEW_SECONDS = 5.0
_BUSY_PASS_SECONDS = 600.0
_IN_FLIGHT_SECONDS = 300.0  # For this long after `pardosa remove`, a page of what it removed may still arrive.
_CHAPTER_SECONDS = 6 * 3600.0
_REST_FACTOR = 10  # A pass is followed by a rest this many times as long.


class Scheduler:
    def __init__(self, crawler: Crawler, crawl: Crawl) -> None:
        self._crawler = crawler
        self._crawl = crawl
        backpressure = Backpressure(crawl.config, crawler.settings)
        self._services = Services(crawl, Fetcher(crawler, crawl), backpressure, self._deliver, self._check_lease)
        self._housekeeper = Housekeeper(crawl)
        self._working: dict[int, tuple[HostWorker, asyncio.Task[None]]] = {}
        self._unreleased: dict[int, HostWorker] = {}
        self._uncommitted: set[int] = set()
        self._deliveries: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._share = MAX_HOSTS
        self._look_round_at = 0.0
        self._claiming = False
        self._reserved: hosts.Focus = ()  # For crawls that will end, if this one will not.
        self._reloader = Reloader(crawl) if crawl.forever else None
        self._reloading: asyncio.Task[None] | None = None
        crawl.on_commit = self._committed

    async def run(self) -> None:
        try:
            while True:
                await self._check_lease()
                await self._crawl.retrying(self._tend)
                if not self._working and not self._crawl.forever and await self._crawl.retrying(self._is_done):
                    return
                if self._reserved == ():  # Otherwise the other crawl reviews, and so counts what is removed.
                    self._housekeeper.tend(idle=not self._working)
                self._changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await self._changed.wait()
        finally:
            for _, task in self._working.values():
                task.cancel()
            if self._reloading:
                self._reloading.cancel()

    def close(self) -> None:
        """After the pipelines have drained. A lease that cannot be given back runs out with this process."""
        with suppress(StateError):
            for host in self._unreleased.values():
                host.release()

    def _tend(self) -> None:
        crawl, database = self._crawl, self._crawl.database
        for key, (host, task) in list(self._working.items()):
            if task.done():
                if not task.cancelled():
                    task.result()
                    host.release()
                del self._working[key], self._unreleased[key]
        if seeds.scope_version(database) != crawl.scope_version:
            crawl.load_scope()
            self._scope_has_changed()
        for key in self._working.keys() & hosts.take_urgent(database, crawl.run):
            self._working[key][0].look_again(urgent=True)
        if time.monotonic() >= self._look_round_at:
            self._look_round()
        if crawl.forever:
            self._reserved = reservations.reserved(database)
            for host, _ in self._working.values() if self._reserved != () else ():
                if hosts.is_within(host.lease, self._reserved):
                    host.give_way()
        if self._reloading:
            if not self._reloading.done():
                return
            reloading, self._reloading = self._reloading, None
            reloading.result()
        if self._claiming:  # The connection failed, perhaps after the claim had been stored.
            hosts.abandon(database, crawl.run, keeping=self._working.keys())
        room, self._claiming = max(self._share - len(self._working), 0), True
        lost = [key for key, (host, _) in self._working.items() if host.lease.epoch != crawl.run.epoch]
        leases = hosts.claim(database, crawl.run, crawl.focus, crawl.due_by(), room, lost, self._reserved)
        self._claiming = False
        for lease in random.sample(leases, len(leases)):
            host = self._unreleased[lease.id] = HostWorker(self._services, lease)
            task = asyncio.create_task(host.work())
            task.add_done_callback(lambda _: self._changed.set())
            self._working[lease.id] = (host, task)

    def _look_round(self) -> None:
        """Takes over from runs that have died, and makes room for hosts that wait and for runs that have joined."""
        crawl, database = self._crawl, self._crawl.database
        hosts.free_those_of_the_dead(database, crawl.run)
        self._services.fetcher.servers.share(hosts.runs_by_server(database))
        self._share = hosts.fair_share(database, crawl.run, crawl.focus, crawl.due_by(), MAX_HOSTS)
        staying = [host for host, _ in self._working.values() if not host.yielding]
        for place, host in enumerate(reversed(staying)):
            has_had_its_turn = len(self._working) >= MAX_HOSTS and time.monotonic() - host.since > _TURN_SECONDS
            host.yielding = has_had_its_turn or place >= self._share
        if self._reloader and not self._reloading and (sites := self._reloader.edited_sites()) is not None:
            self._reloading = asyncio.create_task(self._reload(self._reloader, sites))
        self._look_round_at = time.monotonic() + _LOOK_ROUND_SECONDS

    async def _reload(self, reloader: Reloader, sites: tuple[Site, ...]) -> None:
        """No host is leased meanwhile. Visits under a login end first, so that none is stored by the wrong rules."""
        for host, task in list(self._working.values()):
            if any(seed.needs_login for seed in self._crawl.scope.seeds_on(host.lease.name)):
                host.give_way()
                await asyncio.wait([task])
        await reloader.apply(sites)
        self._services.fetcher.unreachable_robots.clear()
        self._scope_has_changed()

    def _scope_has_changed(self) -> None:
        self._crawl.scope_changed_at = time.monotonic()
        for host, _ in self._working.values():
            host.look_again(afresh=True)

    def _is_done(self) -> bool:
        crawl = self._crawl
        if hosts.count_with_others(crawl.database, crawl.run, crawl.focus):
            crawl.stores.say_once("Another crawl is working on this index. This one shares the work.")
            return False
        # A review can make URLs due: a duplicate takes the place of a page that has gone.
        return self._housekeeper.has_wound_up() and not hosts.any_due(crawl.database, crawl.focus, crawl.due_by())

    async def _check_lease(self) -> None:
        if self._needs_renewal():
            await self._crawl.retrying(self._renew)

    def _needs_renewal(self) -> bool:
        run, database = self._crawl.run, self._crawl.database
        return run.alive_until - database.now() < database.lease_seconds * 0.75 or not run.holds(run.epoch)

    def _renew(self) -> None:
        run = self._crawl.run
        if self._needs_renewal():  # Every host asks, and one answer serves them all.
            run.heartbeat()
        if not run.holds(run.epoch):
            hosts.abandon(self._crawl.database, run)
            run.begin_epoch()
            self._crawl.stores.say("This crawler's leases ran out while it was held up. It carries on with new ones.")
            for host, _ in self._working.values():
                host.look_again()

    async def _deliver(self, visit: Visit) -> None:
        # What has been downloaded goes on to the index even if the crawl is closing.
        task = asyncio.create_task(self._through_pipelines(visit))
        self._deliveries.add(task)
        task.add_done_callback(self._deliveries.discard)
        await asyncio.shield(task)

    async def _through_pipelines(self, visit: Visit) -> None:
        key = visit.known.id
        self._uncommitted.add(key)
        await self._crawler.engine.scraper.start_itemproc_async(visit, response=None)
        if key in self._uncommitted and self._crawler.engine.running:
            self._uncommitted.discard(key)
            if self._crawl.fault:
                raise self._crawl.fault
            await self._crawl.retrying(
                lambda: self._crawl.status_updater.commit([visit.crawled(Disposition(Outcome.DROPPED))])
            )

    def _committed(self, done: set[int], hosts_with_news: set[int]) -> None:
        self._uncommitted -= done
        for key in hosts_with_news:
            if key in self._working:
                self._working[key][0].look_again()
            else:
                self._changed.set()


class Housekeeper:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._job: asyncio.Future[None] | None = None
        self._reviewed_at = self._passed_at = time.monotonic()
        self._rest = 0.0
        self._reviewed_after = -1

    def tend(self, *, idle: bool) -> None:
        if self._is_busy() or time.monotonic() - self._reviewed_at < (1.0 if idle else _REVIEW_SECONDS):
            return
        since_pass = time.monotonic() - self._passed_at
        due = since_pass > (self._rest if idle and self._crawl.forever else max(self._rest, _BUSY_PASS_SECONDS))
        self._start(self._review_and_pass if due and self._crawl.run.kind == "crawl" else self._review)

    def has_wound_up(self) -> bool:
        """Whether a review has run since the last commit. If not, one is started."""
        if self._is_busy():
            return False
        if self._reviewed_after == self._crawl.status_updater.commits:
            return True
        self._start(self._review)
        return False

    def _is_busy(self) -> bool:
        if self._job and self._job.done():
            job, self._job = self._job, None
            self._reviewed_at = time.monotonic()
            try:
                job.result()
            except PardosaError as error:  # What it left undone is still marked, and is tried again.
                self._crawl.stores.say_once(f"Housekeeping is put off: {error}")
        return self._job is not None

    def _start(self, work: Callable[[], None]) -> None:
        self._reviewed_after = self._crawl.status_updater.commits
        self._job = in_thread(work)

    def _review(self) -> None:
        crawl = self._crawl
        crawl.run.tally(review.review(crawl.stores, crawl.scope, crawl.run.started_at, crawl.due_by()))
        if time.monotonic() < crawl.scope_changed_at + _IN_FLIGHT_SECONDS:
            crawl.run.tally(Counter({review.REMOVED: sweep(crawl.stores)}))

    def _review_and_pass(self) -> None:
        self._review()
        started, run = time.monotonic(), self._crawl.run
        # Of several crawlers the eldest makes the passes, or each would make its own.
        others = runs.living(self._crawl.database, besides=run)
        if not any(other.id < run.id and other.kind == "crawl" for other in others):
            run.tally(maintenance.settle(self._crawl.stores))
        if self._crawl.forever and run.counts and self._crawl.database.now() - run.chapter_from > _CHAPTER_SECONDS:
            run.close_chapter()
        self._passed_at = time.monotonic()
        self._rest = max(_REST_FACTOR * (self._passed_at - started), _REVIEW_SECONDS)
