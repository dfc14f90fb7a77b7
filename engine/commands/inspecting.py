"""The verbs that explain: `why` for a URL, and `status` for the sites."""

import argparse
import csv
import sys
from collections.abc import Iterator, Sequence

from engine.commands.terminal import local_time, note, plain, print_json
from engine.config import Config
from engine.errors import PardosaError
from engine.frontier import runs
from engine.frontier.database import Database
from engine.reports import health
from engine.reports.broken import BrokenLink, as_table, broken_links
from engine.reports.health import HeldChange, SiteHealth
from engine.reports.repositories import Repository, harvested
from engine.reports.updates import RunReport, recent_runs
from engine.reports.url_report import UrlReport, explain
from engine.spreadsheets import cell
from engine.stores import Stores

_COLUMNS = ("pages", "duplicates", "dropped", "demoted", "queued", "errors", "blocks", "broken", "held")
_SHOWN = 10
_RUNS = 100


def why_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url")
    parser.add_argument("--json", action="store_true")


def run_why(arguments: argparse.Namespace, config: Config) -> int:
    explanation = explain(Stores(config, note), arguments.url)
    if arguments.json:
        print_json(explanation)
        return 0
    print(f"{plain(explanation.url)}\n{plain(explanation.summary)}\n")
    for label, values in _facts(explanation):
        for number, value in enumerate(filter(None, values)):
            print(f"{'' if number else label:<14}{plain(value)}")
    return 0


def _facts(it: UrlReport) -> Iterator[tuple[str, list[str | None]]]:
    yield "In the index", [{True: "yes", False: "no", None: "unknown: the cluster did not answer"}[it.in_index]]
    yield "Scope", [it.scope]
    yield "robots.txt", [it.robots]
    yield "Found on", [it.found_on and f"{it.found_on} (depth {it.depth})"]
    more = it.linked_from_count - len(it.linked_from)
    yield "Linked from", [*it.linked_from, f"and {more:,} more" if more else None]
    yield "Redirects to", [it.redirects_to]
    yield "Merged into", [it.merged_into]
    yield "Duplicates", [*it.duplicates]
    yield "Demoted for", [*it.demoted_for]
    yield "Fetches", [f"{local_time(each.at)}  {each.outcome}  {each.detail}".rstrip() for each in it.history]
    if it.seen:
        yield (
            "Next due",
            [local_time(it.next_due_at) if it.next_due_at else "never, unless the rules or its links change"],
        )


def status_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", nargs="?", help="one host, shown in full")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true")
    form.add_argument("--csv", action="store_true", help="print the broken links, one row for each page that holds one")


def run_status(arguments: argparse.Namespace, config: Config) -> int:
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
        for warning in each.warnings:
            print(f"  Warning: {plain(warning)}")
        if in_full and each.verdicts:
            print("\nDropped, folded and demoted:")
            for it in each.verdicts:
                print(plain(f"{it.count:>9,} {it.treatment}: {it.reason}, such as {it.example}"))
        elif each.verdicts:
            print("  " + "; ".join(f"{it.count:,} {it.treatment}: {it.reason}" for it in each.verdicts))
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
