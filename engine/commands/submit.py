"""Fetch a page now, and return when it is searchable."""

import argparse

from engine.commands._terminal import fail, note, plain, print_json
from engine.config import Config
from engine.frontier import seeds
from engine.frontier.runs import Run
from engine.outcomes import Outcome
from engine.schedule import seed_input
from engine.schedule.submission import submit
from engine.stores import Stores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", nargs="?", help="without one, fetch those that were submitted and still wait")
    parser.add_argument("--json", action="store_true")


def run(arguments: argparse.Namespace, config: Config) -> int:
    stores = Stores(config, note)
    if arguments.url is None:
        _fetch_submitted(stores)
        return 0
    (url,) = seed_input.with_schemes(
        [seed_input.checked(arguments.url, "the URL")], seeds.load_scope(stores.database).starts
    )
    result = submit(stores, url, trusted=True, fetch=lambda: _fetch_submitted(stores))
    succeeded = result.searchable or result.outcome == Outcome.LISTING
    if arguments.json:
        print_json(result)
    elif succeeded:
        print(plain(f"{result.url}: {result.message}"))
    else:
        fail(f"{result.url}: {result.message}")
    return 0 if succeeded else 1


def _fetch_submitted(stores: Stores) -> None:
    from engine.commands import _crawling  # With a crawl running, Scrapy is never needed here.
    from engine.schedule.lifecycle import Started
    from engine.schedule.sites import Sites

    launcher, run = _crawling.Launcher(stores.config), Run(stores.database, "submit")
    stores = Stores(launcher.config, stores.say)
    reason = launcher.fetch(Started(stores, run, Sites(stores, run, chosen=frozenset())))
    run.end(reason)
    if reason == "shutdown":
        raise KeyboardInterrupt
