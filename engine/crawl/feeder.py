"""Leases due hosts and sets each to work on its own, so a slow one holds up no other. Ends when none is due."""

import asyncio
import random
import time
from contextlib import suppress

from scrapy.crawler import Crawler

from engine.config import Site
from engine.crawl.context import Crawl
from engine.crawl.fetched import Fetched
from engine.crawl.fetcher import Fetcher
from engine.crawl.host import Host, Services
from engine.crawl.housekeeper import Housekeeper
from engine.crawl.reloading import Reloader
from engine.crawl.window import Window
from engine.frontier import hosts, reservations, seeds
from engine.frontier.database import StateError
from engine.policy.outcomes import Outcome, Result

MAX_HOSTS = 1024
_TURN_SECONDS = 120.0
_POLL_SECONDS = 0.1
_LOOK_ROUND_SECONDS = 1.0


class Feeder:
    def __init__(self, crawler: Crawler, crawl: Crawl) -> None:
        self._crawler = crawler
        self._crawl = crawl
        window = Window(crawl.config, crawler.settings)
        self._services = Services(crawl, Fetcher(crawler, crawl), window, self._deliver, self._check_lease)
        self._housekeeper = Housekeeper(crawl)
        self._working: dict[int, tuple[Host, asyncio.Task[None]]] = {}
        self._unreleased: dict[int, Host] = {}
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
                await self._crawl.patiently(self._tend)
                if not self._working and not self._crawl.forever and await self._crawl.patiently(self._is_done):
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
        lost = [key for key, (host, _) in self._working.items() if host.lease.term != crawl.run.term]
        leases = hosts.claim(database, crawl.run, crawl.focus, crawl.due_by(), room, lost, self._reserved)
        self._claiming = False
        for lease in random.sample(leases, len(leases)):
            host = self._unreleased[lease.id] = Host(self._services, lease)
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
            await self._crawl.patiently(self._renew)

    def _needs_renewal(self) -> bool:
        run, database = self._crawl.run, self._crawl.database
        return run.alive_until - database.now() < database.lease_seconds * 0.75 or not run.holds(run.term)

    def _renew(self) -> None:
        run = self._crawl.run
        if self._needs_renewal():  # Every host asks, and one answer serves them all.
            run.heartbeat()
        if not run.holds(run.term):
            hosts.abandon(self._crawl.database, run)
            run.begin_term()
            self._crawl.stores.say("This crawler's leases ran out while it was held up. It carries on with new ones.")
            for host, _ in self._working.values():
                host.look_again()

    async def _deliver(self, fetched: Fetched) -> None:
        # What has been downloaded goes on to the index even if the crawl is closing.
        task = asyncio.create_task(self._through_pipelines(fetched))
        self._deliveries.add(task)
        task.add_done_callback(self._deliveries.discard)
        await asyncio.shield(task)

    async def _through_pipelines(self, fetched: Fetched) -> None:
        key = fetched.known.id
        self._uncommitted.add(key)
        await self._crawler.engine.scraper.start_itemproc_async(fetched, response=None)
        if key in self._uncommitted and self._crawler.engine.running:
            self._uncommitted.discard(key)
            if self._crawl.fault:
                raise self._crawl.fault
            await self._crawl.patiently(lambda: self._crawl.ledger.commit([fetched.visit(Result(Outcome.DROPPED))]))

    def _committed(self, done: set[int], hosts_with_news: set[int]) -> None:
        self._uncommitted -= done
        for key in hosts_with_news:
            if key in self._working:
                self._working[key][0].look_again()
            else:
                self._changed.set()
