"""Move the index to the current mapping, with no pause in search."""

import argparse

from engine.commands._terminal import note
from engine.config import Config
from engine.index.migration import reindex
from engine.stores import Stores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace, config: Config) -> int:
    name, pages = reindex(Stores(config, note))
    print(f"{config.elasticsearch_index} now stands for {name}, with {pages:,} pages.")
    return 0
