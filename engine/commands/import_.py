"""Put the records of a JSON Lines export into the index."""

import argparse
from pathlib import Path

from engine.commands._terminal import note
from engine.config import Config
from engine.errors import PardosaError
from engine.plurals import counted
from engine.upkeep import json_lines
from engine.upkeep.importing import FAULTY, IMPORTED, Import
from engine.upkeep.stores import Stores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="what `pardosa export` wrote, plain or gzipped; - is the standard input")


def run(arguments: argparse.Namespace, config: Config) -> int:
    path = None if arguments.file == "-" else Path(arguments.file).expanduser()
    if path and (not path.exists() or path.is_dir()):
        raise PardosaError(f"there is no file {path}")
    job = Import(Stores(config, note), str(path or "standard input"))
    job.run(json_lines.lines(path))
    if not job.counts:
        raise PardosaError(f"{path or 'standard input'} is empty")
    total = job.counts.pop(IMPORTED, 0)
    others = ", ".join(f"{count:,} {why}" for why, count in job.counts.items())
    print(f"Imported {counted(total, 'page')}.{f' Left out: {others}.' if others else ''}")
    return 1 if job.counts[FAULTY] else 0
