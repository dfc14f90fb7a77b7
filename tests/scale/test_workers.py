import signal
import threading
from itertools import pairwise

import sqlalchemy as sql
from msgspec.structs import replace

from engine.frontier import discovery, hosts, queue, tables
from engine.frontier.crawl_results import CrawlResult
from engine.frontier.database import Database
from engine.frontier.runs import Run
from engine.frontier.status_updater import StatusUpdater
from engine.maintenance import RERANKED
from engine.outcomes import Disposition, Outcome
from engine.schedule.scope import Admission, DiscoveredUrl, Scope, Seed
from tests.support.commands import crawl, start, wait_for
from tests.support.sites import hub, page


def test_a_run_that_has_lost_its_hosts_commits_nothing_even_if_it_gets_them_back(on_either):
    database, url = Database(replace(on_either, pardosa_lease_seconds=0.5)), "http://example.org/"
    admission = Admission(Scope([Seed(url)]), 0, 4096)
    discovery.offer(database, admission, [DiscoveredUrl(url)])
    sleeper = Run(database, "crawl")
    (lease,) = hosts.claim(database, sleeper, None, database.now(), 9)
    (known,) = queue.due(database, lease.id, database.now(), 9, ())
    stale, updater = (
        CrawlResult(known, database.now(), Disposition(Outcome.GONE)),
        StatusUpdater(database, sleeper, 1e9),
    )
    database.lease_seconds = 60
    other = Run(database, "crawl")
    (taken,) = wait_for(
        lambda: hosts.free_expired_leases(database, other) or hosts.claim(database, other, None, database.now(), 9)
    )
    assert taken.abandoned_at >= sleeper.alive_until
    updater.commit([stale], admission)
    hosts.abandon(database, other)
    sleeper.begin_epoch()
    assert hosts.claim(database, sleeper, None, database.now(), 9)
    updater.commit([stale], admission)
    assert database.scalar(sql.select(tables.urls.c.outcome)) == "queued"
    assert not sleeper.holds(lease.epoch)


def test_a_worker_that_wakes_after_its_lease_neither_fetches_nor_overwrites(on_postgres, serve, indexed):
    site, asked = serve(hub(3)), threading.Event()

    def freeze_the_asker(request):
        sleeper.send_signal(signal.SIGSTOP)
        site.pages["/p0"] = page("newer")
        asked.set()
        return page("older", "/only-the-older-links-here")

    site.pages["/p0"] = freeze_the_asker
    sleeper = start("pardosa", "crawl", site.url, "-s", "PARDOSA_LEASE_SECONDS=4")
    try:
        assert asked.wait(60)
        crawl()
        seen, hits = indexed(site), len(site.hits)
    finally:
        sleeper.send_signal(signal.SIGCONT)
    assert "leases ran out" in sleeper.communicate(timeout=60)[1]
    assert (sleeper.returncode, len(site.hits), indexed(site)) == (0, hits, seen)
    assert (len(seen), seen["/p0"]["title"]) == (4, "newer")


def test_a_worker_that_joins_gets_its_share_and_the_link_pass_runs_once(on_postgres, serve, indexed):
    def numbered(number):
        return lambda request: page(f"{number}{request.path}", *(() if done() else [f"{request.path}x"]))

    def done():
        return {hit.headers["User-Agent"] for site in sites for hit in site.hits} == {"first", "second"}

    sites = [serve({"/robots.txt": "", "/sitemap.xml": ""}) for _ in range(4)]
    for number, site in enumerate(sites):
        site.otherwise = numbered(number)
    workers = []
    for agent in ("first", "second"):
        options = ("-s", "DOWNLOAD_DELAY=0.3", "-s", f"USER_AGENT={agent}")
        workers.append(start("pardosa", "crawl", *(site.url for site in sites), *options))
        wait_for(lambda: all(site.requested for site in sites))
    said = [worker.communicate(timeout=90)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0]
    assert sum(RERANKED in each for each in said) == 1
    for site in sites:
        assert sorted(site.requested) == sorted(indexed(site))
        assert min(later.at - earlier.at for earlier, later in pairwise(site.hits)) >= 0.3


def test_a_page_that_arrives_while_the_database_is_away_is_not_blamed(on_postgres, postgres_server, serve, indexed):
    site = serve(hub(2))

    def restart_the_database(request):
        postgres_server.stop("immediate")
        threading.Timer(1, postgres_server.start).start()
        return site.pages.update(hub(2)) or site.pages["/"]

    site.pages["/"] = restart_the_database
    assert "Waiting, with nothing lost" in crawl(site.url).stderr
    assert len(indexed(site)) == 3


def test_a_crawl_may_name_more_sites_than_a_statement_has_parameters(on_either):
    database = Database(on_either)
    database.execute(tables.hosts.insert().values(id=1, name="[::1]:80%'", root="*.example.org", due_at=1))
    others = [f"site{number}.example.org" for number in range(130_000)]
    assert not hosts.any_due(database, others, due_by=2)
    assert hosts.any_due(database, [*others, "[::1]:80%'"], due_by=2)
