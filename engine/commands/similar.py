"""Find more pages like one that was crawled."""

import argparse

from engine.commands._results import add_output_arguments, show
from engine.commands._terminal import note
from engine.config import Config
from engine.index.cluster import connect
from engine.search.service import SearchService


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL")
    add_output_arguments(parser)


def run(arguments: argparse.Namespace, config: Config) -> int:
    service = SearchService(connect(config, note), config, show_private=True)
    show(service.similar(arguments.url, arguments.n), arguments)
    return 0
