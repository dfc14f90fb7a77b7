"""Show each site's health, the held changes and the broken links."""

import argparse
import csv
import sys
from collections.abc import Sequence

from engine.commands._terminal import local_time, plain, print_json
from engine.config import Config
from engine.errors import PardosaError
from engine.frontier import runs
from engine.frontier.database import Database
from engine.reports import health
from engine.reports.broken import BrokenLink, as_table, broken_links
from engine.reports.health import HeldChange, SiteHealth
from engine.reports.repositories import Repository, harvested
from engine.reports.updates import RunReport, recent_runs
from engine.spreadsheets import cell

_COLUMNS = ("pages", "duplicates", "queued", "errors", "blocks", "broken", "held")
_SHOWN = 10
_RUNS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", nargs="?", help="one host, shown in full")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true")
    form.add_argument("--csv", action="store_true", help="print the broken links, one row for each page that holds one")


def run(arguments: argparse.Namespace, config: Config) -> int:
    database = Database(config)
    site = arguments.site and health.site_named(arguments.site)
    sites, broken = health.site_health(database, site), broken_links(database, site)
    if site and not sites:
        raise PardosaError(f"no site called {site} has been crawled. `pardosa status` lists them")
    held, history, running = (
        health.held_changes(database, site),
        recent_runs(database, _RUNS),
        len(runs.living(database)),
    )
    repositories = harvested(database, site)
    if arguments.csv:
        csv.writer(sys.stdout).writerows([cell(plain(text)) for text in row] for row in as_table(broken))
    elif arguments.json:
        summary = {"pages": sum(each.pages for each in sites), "crawls_running": running, "sites": sites}
        summary["repositories"] = repositories
        print_json(summary | {"held": held, "broken_links": broken, "runs": [each._asdict() for each in history]})
    elif not sites:
        print("Nothing has been crawled yet. Start with: pardosa crawl https://example.org/")
    else:
        _print_sites(sites, in_full=bool(site))
        _print_repositories(repositories)
        _print_held(held, None if site else _SHOWN)
        _print_broken(broken, None if site else _SHOWN)
        _print_run(history, running)
    return 0


def _print_sites(sites: Sequence[SiteHealth], *, in_full: bool) -> None:
    width = max(len(each.site) for each in sites)
    print(f"{'Site':<{width}}  {'State':<9}" + "".join(f"{name.title():>{len(name) + 3}}" for name in _COLUMNS))
    for each in sites:
        figures = "".join(f" {getattr(each, name):>{len(name) + 2},}" for name in _COLUMNS)
        print(f"{plain(each.site):<{width}}  {each.state:<9}{figures}")
        if each.note:
            print(f"  {plain(each.note)}")
        if in_full:
            print("\nURLs by their last outcome:")
            for outcome, count in sorted(each.outcomes.items(), key=lambda pair: -pair[1]):
                print(f"{count:>9,} {outcome}")


def _print_repositories(repositories: Sequence[Repository]) -> None:
    if repositories:
        print("\nOAI-PMH repositories:")
    for each in repositories:
        said = each.identify
        since = f", last complete {local_time(each.harvested_at)}" if each.harvested_at else ""
        print(plain(f"  {said.name}: {each.records:,} records, {each.state}{since}"))
        facts = (
            each.url,
            f"version {said.protocol_version}, earliest {said.earliest_datestamp}, granularity {said.granularity}",
            f"reports deletions: {said.deleted_record}, friends: {len(said.friends):,}",
            f"contact: {', '.join(said.admin_emails) or 'none given'}",
        )
        print(*(f"    {plain(line)}" for line in facts), sep="\n")


def _print_held(held: Sequence[HeldChange], limit: int | None) -> None:
    if held:
        print(f"\nHeld changes ({len(held):,}):")
    for each in held[:limit]:
        print(plain(f"  {each.change} {each.url}: {each.reason}, since {local_time(each.since)}"))


def _print_broken(broken: Sequence[BrokenLink], limit: int | None) -> None:
    if broken:
        print(f"\nBroken links ({len(broken):,}; --csv lists all, with every page that holds them):")
    for link in broken[:limit]:
        others = f" and {link.page_count - 1:,} more" if link.page_count > 1 else ""
        print(f"  {plain(link.url)}: {plain(link.problem)}\n    on {plain(link.pages[0])}{others}")


def _print_run(history: Sequence[RunReport], running: int) -> None:
    for last in history[-1:]:
        state = last.reason or ("running" if running else "killed")
        update = ", ".join(f"{count:,} {name}" for name, count in last.update.items())
        print(f"\nLast crawl: started {local_time(last.started_at)}, {state}: {update}.")
