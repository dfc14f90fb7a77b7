"""`scrapy crawl web`: Scrapy's options, with Pardosa's settings, progress and plain errors."""

import argparse
import sys
from difflib import get_close_matches

from scrapy.commands.crawl import Command as StockCommand

from engine.commands import INTERRUPTED, crawling
from engine.commands.terminal import fail
from engine.errors import PardosaError
from engine.schedule.lifecycle import CrawlOptions
from engine.spiders import scrapy_settings

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Command(StockCommand):
    requires_crawler_process = False

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.settings is not None
        try:
            if len(args) != 1:
                raise PardosaError("name one spider: scrapy crawl web -a seeds=https://example.org/")
            ours = {name: opts.spargs.pop(name) for name in opts.spargs.keys() & CrawlOptions._fields}
            for name in opts.spargs if args == ["web"] else ():
                (nearest,) = get_close_matches(name, CrawlOptions._fields, n=1, cutoff=0)
                raise PardosaError(f"-a: unknown argument {name}. The nearest known one is {nearest}")
            config = scrapy_settings.from_command_line(self.settings)
            launcher = crawling.Launcher(config, self.settings, args[0], opts.spargs)
            self.exitcode = crawling.crawl(launcher, _options(ours))
        except PardosaError as error:
            sys.exit(fail(error))
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)


def _options(arguments: dict[str, str]) -> CrawlOptions:
    forever = _BOOLEANS.get(arguments.get("forever", "false").lower())
    if forever is None:
        raise PardosaError(f"forever is true or false, not '{arguments['forever']}'")
    seeds = [arguments["seeds"]] if "seeds" in arguments else []
    return CrawlOptions(seeds, arguments.get("scope"), arguments.get("revisit", "due"), forever)
