"""Take a URL or a whole site out of the index, and keep it out."""

import argparse

from engine import maintenance, urls
from engine.commands._terminal import note, plain
from engine.config import Config
from engine.errors import PardosaError
from engine.frontier import seeds
from engine.frontier.database import Database
from engine.index.migration import upgrade
from engine.plurals import counted
from engine.reports.why import likeliest
from engine.schedule.rescope import rescope, sweep
from engine.semantic import store
from engine.stores import Stores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="URL|SITE", help="a page, a host, or the start of some URLs followed by *")
    parser.add_argument("--page", action="store_true", help="mean a site's home page alone")
    parser.add_argument("--undo", action="store_true", help="let it back in at the next crawl")


def run(arguments: argparse.Namespace, config: Config) -> int:
    stores = Stores(config, note)
    database = stores.database
    patterns = _patterns(database, arguments.target, page_only=arguments.page)
    upgrade(stores)
    stood = [seeds.set_ban(database, pattern, banned=not arguments.undo) for pattern in patterns]
    if arguments.undo and not any(stood):
        removed = ", ".join(seeds.load_scope(database).bans) or "nothing"
        raise PardosaError(f"{patterns[0]} is not among what was removed: {removed}")
    rescope(database, seeds.load_admission(database, config))
    names = " and ".join(patterns)
    if arguments.undo:
        print(plain(f"{names} may be crawled again."))
        return 0
    count = sweep(stores, f"of {names}")
    maintenance.settle(stores)  # Its link text and its place among duplicates go too.
    store.drop_orphans(stores.writer)
    print(plain(f"Removed {counted(count, 'page')}. {names} stays out until `pardosa remove --undo`."))
    return 0


def _patterns(database: Database, target: str, *, page_only: bool) -> list[str]:
    scope = seeds.load_scope(database)
    url = likeliest(database, scope, target.removesuffix("*"))
    if page_only or urls.path_and_query(url) != "/":
        return [f"{url}*" if target.endswith("*") else url]
    # A site includes the `www.` twin that its seed redirects to.
    name = urls.authority(url).removeprefix("www.")
    twins = {urls.authority(start) for start in scope.starts if urls.authority(start).removeprefix("www.") == name}
    return [f"{urls.scheme(url)}://{host}/*" for host in sorted({urls.authority(url), *twins})]
