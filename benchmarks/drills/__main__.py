"""Crawls the docweb twice, calmly and under seeded faults, and compares the indices and reads the server's log.

    python -m benchmarks.drills cluster --shared PATH    three crawlers, PostgreSQL and a cluster of two nodes
    python -m benchmarks.drills default --shared PATH    one crawler, SQLite and the local node

Faults are timed by the crawl's progress, so all of them strike while it runs. Up to three more strike the link pass.
"""

import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks import docweb, rig
from benchmarks.access_log import AccessLog
from benchmarks.drills import faults, parts, verdict
from benchmarks.drills.faults import Fault
from benchmarks.drills.parts import Worker
from benchmarks.postgres import Postgres
from engine.config import Config, Secret
from engine.index.cluster import connect
from engine.index.node import LocalNode

_DELAY = 0.05
_LATE_FAULTS = 3
_STUCK_SECONDS = 600


class SetUp(NamedTuple):
    config: Config
    workers: int
    faults: Callable[[list[Worker]], list[Fault]]


@contextmanager
def cluster(base: Config) -> Iterator[SetUp]:
    with Postgres() as postgres, parts.two_nodes(base.home) as nodes:
        servers, url = tuple(node.url for node in nodes), Secret(postgres.url)
        config = replace(base, elasticsearch_servers=servers, elasticsearch_shards=2, pardosa_state_url=url)
        shared = [
            *faults.of_postgres(postgres, 7),
            *(faults.of_node(node, "a node", 3, restart=True) for node in nodes),
            faults.of_index(connect(config), 14),
        ]
        yield SetUp(config, 3, lambda workers: [*shared, *(it for w in workers for it in faults.of_worker(w, 11))])


@contextmanager
def default(base: Config) -> Iterator[SetUp]:
    node = LocalNode(base, lambda _: None)

    def possible(workers: list[Worker]) -> list[Fault]:
        others = [faults.of_disk(disk, workers[0], 20), faults.of_index(connect(base), 14)]
        return [*faults.of_worker(workers[0], 30), faults.of_node(node, node, 6, restart=False), *others]

    with parts.Disk(base.home / "state") as disk:
        try:
            node.start()
            yield SetUp(base, 1, possible)
        finally:
            parts.kill(node)


def plan(possible: list[Fault], count: int, chance: random.Random) -> list[tuple[Fault, float]]:
    """Every kind of fault comes once before any is drawn by weight."""
    kinds = list({fault.name: fault for fault in possible}.values())
    drawn = [*kinds, *chance.choices(possible, [fault.weight for fault in possible], k=count)][:count]
    return [(fault, chance.random()) for fault in chance.sample(drawn, count)]


def disturb(workers: list[Worker], log: AccessLog, planned: list[tuple[Fault, float]], urls: int) -> Counter[str]:
    struck: Counter[str] = Counter()
    under_way: dict[object, Future[None]] = {}
    early, last_at = len(planned) - _LATE_FAULTS, time.monotonic()
    with ThreadPoolExecutor(16) as pool:
        while not all([worker.has_finished() for worker in workers]):  # noqa: C419
            time.sleep(0.02)
            for target in [target for target, fault in under_way.items() if fault.done()]:
                under_way.pop(target).result()
            done, rested = len(log.catch_up().asked) / urls, time.monotonic() - last_at
            if rested > _STUCK_SECONDS:
                sys.exit(f"The crawl is stuck at {done:.0%}. See {workers[0].log.parent}")
            is_time = done >= 0.8 * (struck.total() + 1) / early if struck.total() < early else done >= 1 and rested > 4
            ready = [it for it in planned if it[0].target not in under_way and not _has_left(it[0].target)]
            if is_time and ready:
                planned.remove(ready[0])
                (fault, chance), last_at = ready[0], time.monotonic()
                under_way[fault.target] = pool.submit(fault.happen, chance)
                struck[fault.name] += 1
                print(f"{time.time():.3f} {done:4.0%} {fault.name}", file=sys.stderr, flush=True)
    return struck


def _has_left(target: object) -> bool:
    return isinstance(target, Worker) and target.process.poll() is not None


def drill(set_up: SetUp, web: docweb.Docweb, count: int, seed: int) -> bool:
    config, log = set_up.config, AccessLog(web.access_log)
    calm = replace(config, elasticsearch_index="calm", download_delay=0, pardosa_lease_seconds=60)
    rig.run(calm, "crawl", str(web.seeds_file))
    expected, urls = verdict.snapshot(connect(calm)), len(log.catch_up().asked)
    for name in connect(calm).request("GET", "/calm*/_alias"):
        connect(calm).request("DELETE", f"/{name}")
    log, started = AccessLog(web.access_log), time.monotonic()
    with ExitStack() as stack:
        workers = [Worker(config, web.seeds_file, config.home / f"crawler-{n}.log") for n in range(set_up.workers)]
        for worker in workers:
            stack.callback(worker.kill)
        struck = disturb(
            workers, log, plan(set_up.faults(workers), count and count + _LATE_FAULTS, random.Random(seed)), urls
        )
    wrong = verdict.differences(expected, verdict.snapshot(connect(config)))
    learnt = ", ".join(f"{name} {len(wrong.pop(name, ())):,}" for name in verdict.LEARNT)
    wrong["breaches of the delay"] = list(map(str, log.catch_up().breaches(_DELAY)))
    wrong["tracebacks"] = [str(worker.log) for worker in workers if "Traceback" in worker.log.read_text()]
    print(f"{struck.total()} faults in {time.monotonic() - started:.0f} s, with seed {seed}")
    for name, times in (struck + Counter(f"crawler gave up: {it}" for w in workers for it in w.gave_up)).most_common():
        print(f"{times:>7,} {name}")
    kinds = Counter(key.split()[0] for key in expected)
    print(f"{kinds['page']:,} pages and {kinds['link']:,} linked URLs expected")
    print(f"{len(log.hits):,} requests for {urls:,} URLs")
    for name, cases in wrong.items():
        print(f"{len(cases):>7,} {name}", *cases[:3], sep="\n          ")
    print(f"Fields that go by the order of the crawl, and the pages where they differ: {learnt}")
    return struck.total() >= count and not any(wrong.values())


def main() -> int:
    set_ups: dict[str, Callable[[Config], AbstractContextManager[SetUp]]] = {"cluster": cluster, "default": default}
    parser = rig.options(__doc__)
    parser.add_argument("set_up", choices=set_ups)
    parser.add_argument("--faults", type=int, default=100, help="0 shows how two calm crawls differ")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", metavar="SITE", help="these of the docweb's sites, such as git")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    home, sites = Path(tempfile.mkdtemp(prefix="pardosa-drill-")), None
    home.chmod(0o755)
    if arguments.only:
        rows = (arguments.shared / "docweb/sites.tsv").read_text().splitlines(keepends=True)
        (sites := home / "sites.tsv").write_text("".join(row for row in rows if row.split()[0] in arguments.only))
    base = Config(
        pardosa_home=str(home),
        pardosa_node_port=rig.free_port(),
        pardosa_lease_seconds=faults.LEASE_SECONDS,
        download_delay=_DELAY,
    )
    with docweb.served(arguments.shared, sites=sites) as web, set_ups[arguments.set_up](base) as set_up:
        passed = drill(set_up, web, arguments.faults, arguments.seed)
    shutil.rmtree(home) if passed else print(f"Failed. The logs are in {home}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
