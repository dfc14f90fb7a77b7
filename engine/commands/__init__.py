"""The `pardosa` command. Each module here is one verb, with `add_arguments(parser)` and `run(arguments, config)`.

Only the chosen verb is imported, so a search never loads the crawler.
"""

import argparse
import io
import os
import sys
from importlib import import_module
from pathlib import Path

from engine import config
from engine.commands._terminal import fail
from engine.errors import PardosaError

INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Pages have characters that not every terminal does.
    arguments = _parser(argv).parse_args(argv)
    try:
        status: int = arguments.run(arguments, config.load(dict(arguments.settings)))
        sys.stdout.flush()
    except PardosaError as error:
        return fail(error)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status


def _parser(argv: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pardosa", description="A search engine for the sites you choose.")
    verbs = parser.add_subparsers(metavar="COMMAND", required=True)
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        name = path.stem.rstrip("_").replace("_", "-")  # `import` cannot name a module.
        purpose = path.read_text(encoding="utf-8").partition("\n")[0].strip('"')
        verb = verbs.add_parser(name, help=purpose, description=purpose)
        if argv[:1] == [name]:
            module = import_module(f"{__name__}.{path.stem}")
            module.add_arguments(verb)
            verb.add_argument(
                "-s", dest="settings", action="append", default=[], type=_pair, metavar="NAME=VALUE", help="a setting"
            )
            verb.set_defaults(run=module.run)
    return parser


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write a setting as NAME=VALUE")
    return name, value
