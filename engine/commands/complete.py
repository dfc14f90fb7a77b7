"""Complete the start of a query."""

import argparse

from engine.commands._terminal import note, plain
from engine.config import Config
from engine.index.cluster import connect
from engine.search.service import SearchService


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="+", metavar="TEXT")
    parser.add_argument("-n", type=int, default=8, help="how many completions")


def run(arguments: argparse.Namespace, config: Config) -> int:
    service = SearchService(connect(config, note), config, show_private=True)
    for completion in service.complete(" ".join(arguments.text), arguments.n):
        print(plain(completion))
    return 0
