"""The time from a stranger's "Add a URL" until a search finds the page, with the crawler idle and then at full speed.

    python -m benchmarks.submit --shared PATH

The large crawl is of the docweb. The pages are added on a host that has nothing else queued.
The exit status is 1 if either p95 is a second or more.
"""

import argparse
import secrets
import time
from itertools import count
from pathlib import Path

import urllib3

from benchmarks import docweb, rig
from benchmarks.web_server import served
from engine.frontier import runs
from engine.frontier.database import Database

TARGET_SECONDS = 1.0
_SAMPLES = 40
_UNDER_WAY = 300  # Pages.


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shared", type=Path, required=True)
    shared = parser.parse_args().shared
    pages = {"/": "<title>Home</title>The start of a quiet site."}
    visitors = count(1)

    def add(site: str, quiet: str) -> float:
        time.sleep(0.25)
        word, *others = (f"w{secrets.token_hex(6)}" for _ in range(200))
        pages[f"/{word}"] = f"<title>{word}</title><p>{' '.join(others)}"
        visitor = {"x-forwarded-for": f"192.0.2.{next(visitors)}"}  # Each has a rate limit of their own.
        started = time.perf_counter()
        reply = urllib3.request("POST", f"{site}/api/submit", json={"url": quiet + word}, headers=visitor, timeout=90)
        found = urllib3.request("GET", f"{site}/api/search", fields={"q": word}).json()
        if [result["url"] for result in found["results"]] != [quiet + word]:
            raise RuntimeError(f"{quiet}{word} is not searchable: {reply.data!r}")
        return time.perf_counter() - started

    with docweb.served(shared) as web, rig.scratch("submit") as config, served(pages.get) as quiet:
        rig.run(config, "crawl", quiet)
        database = Database(config)
        with rig.serving(config) as site:
            while not runs.living(database):
                time.sleep(0.1)
            idle = [add(site, quiet) for _ in range(_SAMPLES)]
        rig.show("crawler idle", idle)
        # One crawler has the quiet site and the large ones, as under `serve`.
        with rig.serving(config, "--no-crawl") as site, rig.running(config, "crawl", "--forever", quiet, *web.seeds):
            while (before := runs.page_count(database)) < _UNDER_WAY:
                time.sleep(0.1)
            started = time.perf_counter()
            busy = [add(site, quiet) for _ in range(_SAMPLES)]
            rate = (runs.page_count(database) - before) / (time.perf_counter() - started)
        rig.show(f"during a crawl of {rate:,.0f} pages a second", busy)
    return int(max(rig.percentile(times, 0.95) for times in (idle, busy)) >= TARGET_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
