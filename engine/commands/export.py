"""Write every record as JSON Lines, for backup, or as Harvest's SOIF."""

import argparse
import sys
from pathlib import Path

from engine.commands._terminal import note
from engine.config import Config
from engine.errors import PardosaError
from engine.index.cluster import connect
from engine.index.exporting import FORMATS, export
from engine.plurals import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", help="where to write; .gz compresses (default: the output)")
    parser.add_argument("--format", choices=FORMATS, type=str.lower, help="default: soif for a .soif file, else jsonl")
    parser.add_argument("--public", action="store_true", help="leave out private pages, as SOIF always does")


def run(arguments: argparse.Namespace, config: Config) -> int:
    path = None if arguments.file == "-" else Path(arguments.file).expanduser()
    if path is None and sys.stdout.isatty():
        raise PardosaError("name a file to write, or send the output to one")
    form = arguments.format or ("soif" if arguments.file.lower().removesuffix(".gz").endswith(".soif") else "jsonl")
    private = form == "jsonl" and not arguments.public
    counts = export(connect(config, note), path, form, private=private)
    total = counts.total() if private else counts[False]
    about_private = f" Private pages {'among them' if private else 'left out'}: {counts[True]:,}."
    note(f"Exported {counted(total, 'page')}.{about_private if counts[True] else ''}")
    return 0
