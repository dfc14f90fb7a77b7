"""Crawl what is new or due, then end."""

import argparse
from typing import get_args

from engine.config import Config, ScopeName


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("seeds", nargs="*", metavar="URL|FILE", help="where to start; without any, the stored crawl")
    parser.add_argument("--scope", choices=get_args(ScopeName), help="how far the seeds reach (default: folder)")
    parser.add_argument("--revisit", choices=["due", "all"], default="due", help="all treats every page as due")
    parser.add_argument("--forever", action="store_true", help="keep crawling as pages fall due")


def run(arguments: argparse.Namespace, config: Config) -> int:
    from engine.commands import _crawling  # Scrapy is slow to import, and --help has no need of it.
    from engine.schedule.lifecycle import CrawlOptions

    return _crawling.crawl(
        _crawling.Launcher(config), CrawlOptions(arguments.seeds, arguments.scope, arguments.revisit, arguments.forever)
    )
