"""Say what became of a URL, and why."""

import argparse
from collections.abc import Iterator

from engine.commands._terminal import local_time, note, plain, print_json
from engine.config import Config
from engine.reports.why import Explanation, explain
from engine.stores import Stores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url")
    parser.add_argument("--json", action="store_true")


def run(arguments: argparse.Namespace, config: Config) -> int:
    explanation = explain(Stores(config, note), arguments.url)
    if arguments.json:
        print_json(explanation)
        return 0
    print(f"{plain(explanation.url)}\n{plain(explanation.summary)}\n")
    for label, values in _facts(explanation):
        for number, value in enumerate(filter(None, values)):
            print(f"{'' if number else label:<14}{plain(value)}")
    return 0


def _facts(it: Explanation) -> Iterator[tuple[str, list[str | None]]]:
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
