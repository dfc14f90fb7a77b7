"""Make the vectors for search by meaning that are missing. A crawl does this too."""

import argparse

from engine.commands import _embedding
from engine.commands._terminal import note
from engine.config import Config
from engine.errors import PardosaError
from engine.stores import Stores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace, config: Config) -> int:
    if not config.pardosa_semantic:
        raise PardosaError("search by meaning is off. Switch it on with PARDOSA_SEMANTIC=true")
    print(_embedding.finish(Stores(config, note), note))
    return 0
