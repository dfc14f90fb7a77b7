"""`scrapy crawl web`: Scrapy's options, with Pardosa's settings, progress and plain errors."""

import argparse
import sys
from difflib import get_close_matches
from typing import Any

from scrapy.commands.crawl import Command as StockCommand
from scrapy.settings import SETTINGS_PRIORITIES, Settings, default_settings

from engine import config
from engine.commands import INTERRUPTED, _crawling
from engine.commands._terminal import fail
from engine.errors import PardosaError
from engine.schedule.lifecycle import Request

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Command(StockCommand):
    requires_crawler_process = False

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.settings is not None
        try:
            if args != ["web"]:
                raise PardosaError("the spider is called web: scrapy crawl web -a seeds=https://example.org/")
            loaded = config.load(_overrides(self.settings))
            self.exitcode = _crawling.crawl(loaded, _request(opts.spargs), self.settings)
        except PardosaError as error:
            sys.exit(fail(error))
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)


def _request(arguments: dict[str, str]) -> Request:
    for name in arguments.keys() - Request._fields:
        (nearest,) = get_close_matches(name, Request._fields, n=1, cutoff=0)
        raise PardosaError(f"-a: unknown argument {name}. The nearest known one is {nearest}")
    forever = _BOOLEANS.get(arguments.get("forever", "false").lower())
    if forever is None:
        raise PardosaError(f"forever is true or false, not '{arguments['forever']}'")
    seeds = [arguments["seeds"]] if "seeds" in arguments else []
    return Request(seeds, arguments.get("scope"), arguments.get("revisit", "due"), forever)


def _overrides(settings: Settings) -> dict[str, Any]:
    """The `-s` values that are Pardosa's to check. Any other setting that Scrapy knows goes straight to it."""
    typed = (name for name in settings if (settings.getpriority(name) or 0) >= SETTINGS_PRIORITIES["cmdline"])
    return {name: settings[name] for name in typed if name in config.SETTINGS or not hasattr(default_settings, name)}
