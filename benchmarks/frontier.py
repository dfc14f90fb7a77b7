"""A frontier of 100,000 URLs against one of 10 million, as one host and as hosts of 100 URLs each.

    python -m benchmarks.frontier [--postgres] [--urls N] [--shape one|many]

Start-up and memory are those of `pardosa crawl` itself. Each host is a seed. Leases and commits are timed in this
process, at both sizes in turn: lease hosts, read 200 URLs, commit them with 10 new links each, give the hosts back.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from statistics import median

import psutil
import sqlalchemy as sql
from msgspec.structs import replace

from benchmarks import rig, synthetic_web
from benchmarks.postgres import Postgres
from benchmarks.synthetic_web import SyntheticWeb
from engine.config import Config, Secret
from engine.frontier import hosts, queue, seeds, tables
from engine.frontier.crawl_results import CrawlResult
from engine.frontier.database import Database
from engine.frontier.runs import Run
from engine.frontier.status_updater import StatusUpdater
from engine.outcomes import Disposition, Outcome
from engine.schedule import lifecycle
from engine.schedule.order import Priority
from engine.schedule.scope import Seed
from engine.stores import Stores
from pipelines.model import Link, LinkKind

_SMALL, _BATCH, _ROUNDS, _PAGES = 100_000, 200, 40, 3000
# Ids are hashes, so a host's URLs lie all over the table, and their order in its queue is another again.
_FILL = """
    INSERT INTO urls (id, host_id, url, depth, inlinks, priority, cost, outcome)
    WITH RECURSIVE counted(n) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT n + 1 FROM counted WHERE n + 1 < {urls})
    SELECT n * {stride}, id, 'http://' || name || '/manual/chapter/page-' || n || '.html', 3, 1, {new},
        20 + (n * 2654435761 - n * 2654435761 / 1000003 * 1000003) / 10000.0, 'queued'
    FROM counted CROSS JOIN numbered WHERE number = n - n / {hosts} * {hosts}
"""


def fill(config: Config, web: SyntheticWeb, urls: int, host_count: int) -> None:
    stores = Stores(config, print)
    database = stores.database
    seeds.store(database, (Seed(f"http://{web.authority(number)}/") for number in range(host_count)))
    lifecycle.begin(stores, lifecycle.CrawlOptions())[0].run.end("finished")
    with database.write() as connection:
        connection.exec_driver_sql("CREATE TEMPORARY TABLE numbered (number INTEGER PRIMARY KEY, id BIGINT, name TEXT)")
        connection.exec_driver_sql("INSERT INTO numbered SELECT row_number() OVER () - 1, id, name FROM hosts")
        (by_host,) = (index for index in tables.urls.indexes if index.name == "urls_queue")
        by_host.drop(connection)
        connection.exec_driver_sql(
            _FILL.format(urls=urls, new=Priority.NEW.value, hosts=host_count, stride=2**63 // urls)
        )
        by_host.create(connection)
        if config.pardosa_state_url:
            connection.execute(sql.text("ANALYZE urls, hosts"))  # As autovacuum would.
    database.close()


def start_and_memory(config: Config, web: SyntheticWeb) -> str:
    """The time until the first request, and the memory after some thousands."""

    def wait_for(pages: int) -> None:
        while not web.hits or sum(hit.status == 200 for hit in web.hits) < pages:
            if process.poll() is not None:
                sys.exit("The crawl has ended too soon.")
            time.sleep(0.1)

    web.hits.clear()
    started = time.time()
    with rig.running(config, "crawl", "-s", "LOGSTATS_INTERVAL=0") as process:
        crawler = psutil.Process(process.pid)
        wait_for(0)
        cpu = sum(crawler.cpu_times()[:2])
        wait_for(_PAGES)
        megabytes = crawler.memory_info().rss / 2**20
        process.kill()
    return f"start-up {web.hits[0].at - started:4.1f} s (CPU {cpu:.1f} s), {megabytes:4.0f} MB"


class Rounds:
    def __init__(self, config: Config) -> None:
        self._database = database = Database(replace(config, pardosa_lease_seconds=3600))
        admission = seeds.load_admission(database, config)
        self._run = Run(database, "crawl")
        self._updater = StatusUpdater(database, self._run, 1e9)
        self._admission = admission
        hosts.free_expired_leases(database, self._run)
        self.leases: list[float] = []
        self.commits: list[float] = []

    def one(self) -> None:
        database, run, started = self._database, self._run, time.perf_counter()
        leases = hosts.claim(database, run, None, run.started_at, 20)
        due = [it for each in leases for it in queue.due(database, each.id, run.started_at, _BATCH // len(leases), ())]
        leasing = time.perf_counter() - started
        visits = [
            CrawlResult(known, database.now(), Disposition(Outcome.NOINDEX), links=_links(known)) for known in due
        ]
        started = time.perf_counter()
        self._updater.commit(visits, self._admission)
        committed = time.perf_counter()
        for lease in leases:
            hosts.release(database, run, lease.id, run.started_at, 0)
        self.commits.append(committed - started)
        self.leases.append(leasing + time.perf_counter() - committed)


def _links(known: queue.UrlState) -> tuple[Link, ...]:
    origin = known.url[: known.url.index("/", 8)]
    return tuple(Link(f"{origin}/found/by/{known.id:x}-{number}.html", "next", LinkKind.FOLLOW) for number in range(10))


def compare(shape: str, large: int, state_url: Secret | None) -> bool:
    with ExitStack() as stack:
        web, figures, configs = stack.enter_context(synthetic_web.served()), [], []
        for urls in (_SMALL, large):
            configs.append(replace(stack.enter_context(rig.scratch("frontier")), pardosa_state_url=state_url))
            fill(configs[-1], web, urls, 1 if shape == "one" else urls // 100)
            figures.append(start_and_memory(configs[-1], web))
        both = [Rounds(config) for config in configs]
        for rounds in both * _ROUNDS:
            rounds.one()
    for urls, start, rounds in zip((_SMALL, large), figures, both, strict=True):
        times = f"lease {1000 * median(rounds.leases):5.1f} ms, commit {1000 * median(rounds.commits):5.1f} ms"
        print(f"{urls:>10,} URLs on {shape:<4} host(s): {start}, {times}")
    lease, commit = (median(getattr(both[1], it)) / median(getattr(both[0], it)) for it in ("leases", "commits"))
    print(f"Lease {lease:.2f} times and commit {commit:.2f} times as slow (target 2)", flush=True)
    return bool(max(lease, commit) <= 2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--urls", type=int, default=10_000_000)
    parser.add_argument("--shape", choices=["one", "many"])
    arguments = parser.parse_args()
    with ExitStack() as stack:
        url = Secret(stack.enter_context(Postgres()).url) if arguments.postgres else None
        met = [compare(shape, arguments.urls, url) for shape in ("one", "many") if arguments.shape in (None, shape)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
