"""Crawled or typed text stays text on a terminal: no escape code or direction override gets through."""

import re
import sys

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    return _CONTROLS.sub(" ", str(text))


def note(message: object) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def fail(error: object) -> int:
    note(f"pardosa: {error}")
    return 1
