"""Put the records of a JSON Lines export into the index."""

import argparse
from pathlib import Path

from engine.commands._terminal import note
from engine.config import Config
from engine.errors import PardosaError
from engine.fetch.logins import Logins
from engine.frontier import seeds
from engine.index import importing
from engine.index.importing import FAULTY, IMPORTED, OUTDATED, Import
from engine.plurals import counted
from engine.removal.privacy import hide_unpublished
from engine.schedule import seeding
from engine.stores import Stores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="what `pardosa export` wrote, plain or gzipped; - is the standard input")
    parser.add_argument("--restore", action="store_true", help="also roll back the pages that were crawled since")


def run(arguments: argparse.Namespace, config: Config) -> int:
    path = None if arguments.file == "-" else Path(arguments.file).expanduser()
    if path and (not path.exists() or path.is_dir()):
        raise PardosaError(f"there is no file {path}")
    stores = Stores(config, note)
    if config.site_faults:  # The faulty table may be the one that makes a site private.
        raise PardosaError(config.site_faults[0])
    if config.sites:
        seeding.update(stores, config.sites)
    scope = seeds.load_scope(stores.database)
    is_private = Logins(config.sites, scope).is_private
    job = Import(stores, str(path or "standard input"), is_private, restore=arguments.restore)
    job.run(importing.lines(path))
    hide_unpublished(stores, scope, is_private, afresh=True)
    if not job.counts:
        raise PardosaError(f"{path or 'standard input'} is empty")
    total = job.counts.pop(IMPORTED, 0)
    others = ", ".join(f"{count:,} {why}" for why, count in job.counts.items())
    print(f"Imported {counted(total, 'page')}.{f' Left out: {others}.' if others else ''}")
    if job.counts[OUTDATED]:
        note("To roll those pages back to the export's copies, import it with --restore.")
    return 1 if job.counts[FAULTY] else 0
