"""Crawled or typed text stays text on a terminal: no escape code or direction override gets through."""

import json
import re
import sys
from datetime import UTC, datetime

import msgspec

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    return _CONTROLS.sub(" ", str(text))


def note(message: object) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def fail(error: object) -> int:
    note(f"pardosa: {error}")
    return 1


def print_json(value: object) -> None:
    # ASCII only, so that no control character reaches a terminal this way either.
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def local_time(moment: datetime | float) -> str:
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
