"""Move the crawl state from SQLite to the PostgreSQL database of PARDOSA_STATE_URL."""

import argparse

from engine.commands._terminal import note
from engine.config import Config
from engine.frontier.database import state_path
from engine.frontier.moving import move


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace, config: Config) -> int:
    print(f"The crawl state is now in {move(config, note)}.")
    print(f"Give every command the same PARDOSA_STATE_URL. The old file is kept as {state_path(config)}.moved")
    return 0
