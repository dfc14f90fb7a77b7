"""Load the data view, saved searches and crawl dashboard into Kibana."""

import argparse

from engine.commands._terminal import plain
from engine.config import Config
from engine.index import kibana


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help="such as http://localhost:5601, or with /s/NAME for a space")


def run(arguments: argparse.Namespace, config: Config) -> int:
    print(plain(f"Loaded. The dashboard is at {kibana.load(config, arguments.url)}"))
    return 0
