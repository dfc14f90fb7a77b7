"""Apply the removals and rewrites that are held for a site."""

import argparse

from engine.commands._terminal import note, plain
from engine.config import Config
from engine.errors import PardosaError
from engine.frontier.hosts import host_id
from engine.outcomes import Outcome
from engine.removal import review
from engine.reports.health import site_named
from engine.stores import Stores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", help="a host, as `pardosa status` names it")


def run(arguments: argparse.Namespace, config: Config) -> int:
    site = site_named(arguments.site)
    counts = review.confirm(Stores(config, note), host_id(site))
    if not counts:
        raise PardosaError(f"nothing is held for {site}. `pardosa status` shows what is")
    print(plain(f"{site}: {counts[review.REMOVED]:,} pages removed, {counts[Outcome.CHANGED]:,} overwritten."))
    return 0
