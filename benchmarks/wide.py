"""A wide, polite crawl at the default delay of one second.

    python -m benchmarks.wide docweb --shared PATH    700 hosts: at least 250 pages a second, and no breach
    python -m benchmarks.wide troubled                with a tenth of the hosts slow or dead, the rest keep their rate

Rates are taken over a fixed time, which begins when the crawl has had a while to reach its hosts.
"""

import argparse
import json
import operator
import sys
import time
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import psutil
import sqlalchemy as sql
from msgspec.structs import replace

from benchmarks import docweb, rig, synthetic_web
from benchmarks.access_log import AccessLog
from engine.config import Config
from engine.frontier import tables
from engine.frontier.database import Database
from pipelines import urls

_DEFAULTS = Config()
_RAMP_SECONDS = 30


class Stretch(NamedTuple):
    start: float
    end: float
    pages: int  # Committed.
    folded: int  # Those of them that are copies, and were only read for their links.
    cpu: float
    megabytes: float


def crawl_for(seeds: list[str], seconds: float, *, distinct: bool = False) -> Stretch:
    with rig.scratch("wide") as config:
        config = replace(
            config,
            download_delay=_DEFAULTS.download_delay,
            concurrent_requests_per_domain=_DEFAULTS.concurrent_requests_per_domain,
        )
        (config.home / "pardosa.toml").write_text(_site_tables(seeds, distinct=distinct))
        database = Database(config)
        with rig.running(config, "crawl") as process:
            crawler, marks = psutil.Process(process.pid), []
            for pause in (_RAMP_SECONDS, seconds):
                time.sleep(pause)
                family = [crawler, *crawler.children(recursive=True)]
                (counts,) = database.rows(sql.select(sql.func.count(), sql.func.count(tables.pages.c.merged_into)))
                marks.append((time.time(), *counts, sum(sum(it.cpu_times()[:2]) for it in family)))
            megabytes = sum(it.memory_info().rss for it in family) / 2**20
            process.kill()
    (start, *before), (end, *after) = marks
    pages, folded, cpu = map(operator.sub, after, before)
    return Stretch(start, end, pages, folded, cpu, megabytes)


def _site_tables(seeds: list[str], *, distinct: bool) -> str:
    """Equal bytes are one page only under equal selectors, so one of its own makes a host's pages distinct."""
    by_host = groupby(seeds, urls.authority)
    return "\n".join(
        f"[[site]]\nseeds = {json.dumps(list(own))}\n" + (f'ignore = "#nothing-{number}"' if distinct else "")
        for number, (_, own) in enumerate(by_host)
    )


def on_the_docweb(shared: Path, seconds: float, *, distinct: bool) -> bool:
    with docweb.served(shared, copies=100) as web:
        log = AccessLog(web.access_log)
        stretch = crawl_for(web.seeds, seconds, distinct=distinct)
        breaches = log.catch_up().breaches(_DEFAULTS.download_delay)
    rate = stretch.pages / (stretch.end - stretch.start)
    print(f"{len({hit.host for hit in log.hits})} hosts: {rate:.0f} pages a second (target 250)")
    print(f"{stretch.folded / stretch.pages:.0%} of them were folded as copies")
    print(f"the crawler: {1000 * stretch.cpu / stretch.pages:.2f} ms of CPU a page, {stretch.megabytes:.0f} MB")
    print(f"{len(breaches)} breaches of the delay in {len(log.hits):,} requests", *breaches[:3], sep="\n")
    return rate >= 250 and not breaches


def among_troubled_hosts(hosts: int, seconds: float) -> bool:
    def troubled(host: int, path: str) -> float | None:
        """Slow, silent from the start, silent after its robots.txt, or hanging up."""
        return 0 if host % 10 else (10, 1e6, 0 if path == "/robots.txt" else 1e6, None)[host // 10 % 4]

    rates = []
    for name, manner in (("all healthy", lambda _host, _path: 0), ("a tenth slow or dead", troubled)):
        with synthetic_web.served(manner) as web:
            stretch = crawl_for([f"http://{web.authority(number)}/" for number in range(hosts)], seconds)
        healthy = sum(int(hit.host) % 10 > 0 and stretch.start <= hit.at < stretch.end for hit in web.hits)
        rates.append(healthy / (stretch.end - stretch.start) / (0.9 * hosts))
        print(f"{hosts} hosts, {name}: {rates[-1]:.3f} requests a second to each healthy one")
    return rates[1] >= 0.95 * rates[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("web", choices=["docweb", "troubled"])
    parser.add_argument("--shared", type=Path)
    parser.add_argument("--seconds", type=float, default=45)
    parser.add_argument("--distinct", action="store_true", help="read and index every copy of the docweb in full")
    parser.add_argument("--hosts", type=int, default=400, help="of the troubled web")
    arguments = parser.parse_args()
    if arguments.web == "troubled":
        return int(not among_troubled_hosts(arguments.hosts, arguments.seconds))
    if not arguments.shared:
        parser.error("the docweb needs --shared")
    return int(not on_the_docweb(arguments.shared, arguments.seconds, distinct=arguments.distinct))


if __name__ == "__main__":
    sys.exit(main())
