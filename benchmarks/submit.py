"""The time from a stranger's "Add a URL" until a search finds the page, with the crawler idle and then at full speed.

    python -m benchmarks.submit --shared PATH

The pages are added on a host that has nothing else queued. The large crawl is of the docweb, begun afresh until there
are enough samples. The exit status is 1 if either p95 is a second or more.
"""

import secrets
import time
from collections.abc import Iterator, Sequence
from itertools import count

import urllib3

from benchmarks import docweb, rig
from benchmarks.web_server import served
from engine.frontier import runs
from engine.frontier.database import Database

TARGET_SECONDS = 1.0
_SAMPLES = 40
_UNDER_WAY = 300  # Pages.
_RECOVERY_SECONDS = 1.0  # A crawl gives way to a submitted URL, and must be back at full speed before the next.
_pages = {"/": "<title>Home</title>The start of a quiet site."}
_visitors = count(1)


def add(site: str, quiet: str) -> float:
    word, *others = (f"w{secrets.token_hex(6)}" for _ in range(200))
    _pages[f"/{word}"] = f"<title>{word}</title><p>{' '.join(others)}"
    visitor = {"x-forwarded-for": f"192.0.2.{next(_visitors)}"}  # Each has a rate limit of their own.
    started = time.perf_counter()
    reply = urllib3.request("POST", f"{site}/api/submit", json={"url": quiet + word}, headers=visitor, timeout=90)
    found = urllib3.request("GET", f"{site}/api/search", fields={"q": word}).json()
    if [result["url"] for result in found["results"]] != [quiet + word]:
        raise RuntimeError(f"{quiet}{word} is not searchable: {reply.data!r}")
    return time.perf_counter() - started


def while_idle(quiet: str) -> Iterator[float]:
    with rig.scratch("submit") as config:
        rig.run(config, "crawl", quiet)
        database = Database(config)
        with rig.serving(config) as site:
            while not runs.living(database):
                time.sleep(0.1)
            for _ in range(_SAMPLES):
                time.sleep(0.15)
                yield add(site, quiet)


def during_a_crawl(quiet: str, seeds: Sequence[str]) -> Iterator[tuple[float, float]]:
    """Each time, with the crawl's pages a second just before it. One crawler has all the sites, as under `serve`."""
    with rig.scratch("submit") as config:
        rig.run(config, "crawl", quiet)
        database = Database(config)
        with rig.serving(config, "--no-crawl") as site, rig.running(config, "crawl", "--forever", quiet, *seeds):
            while runs.page_count(database) < _UNDER_WAY:
                time.sleep(0.1)
            lulls = 0
            while lulls < 3:
                before = runs.page_count(database)
                time.sleep(_RECOVERY_SECONDS)
                gained = runs.page_count(database) - before
                lulls = 0 if gained else lulls + 1
                if gained:
                    yield add(site, quiet), gained / _RECOVERY_SECONDS


def main() -> int:
    with docweb.served(rig.options(__doc__).parse_args().shared) as web, served(_pages.get) as quiet:
        idle = list(while_idle(quiet))
        rig.show("crawler idle", idle)
        samples: list[tuple[float, float]] = []
        while len(samples) < _SAMPLES:
            samples += during_a_crawl(quiet, web.seeds)
    busy, rates = zip(*samples, strict=True)
    rig.show(f"during a crawl of {sum(rates) / len(rates):,.0f} new pages a second", busy)
    return int(max(rig.percentile(times, 0.95) for times in (idle, busy)) >= TARGET_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
