"""Find more pages like one that was crawled."""

import argparse

from engine.commands._results import add_output_arguments, operator_service, show
from engine.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL")
    add_output_arguments(parser)


def run(arguments: argparse.Namespace, config: Config) -> int:
    service = operator_service(config)
    show(service.similar(arguments.url, arguments.n), arguments)
    return 0
