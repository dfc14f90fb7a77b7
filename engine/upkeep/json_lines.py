"""Reads records from JSON Lines, one line in memory at a time."""

import gzip
import io
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from engine import urls
from engine.errors import PardosaError
from engine.index.documents import RECORD_FIELDS
from engine.model import Record

MAX_LINE = 100 * 2**20  # Characters. The search server takes no larger request.
_CLOCK_SKEW = 600.0


def lines(path: Path | None) -> Iterator[tuple[int, str]]:
    """The numbered lines that are not blank, from standard input if there is no path."""
    name, number = path or "standard input", 0
    try:
        with ExitStack() as stack:
            data: Any = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
            if data.peek(2).startswith(b"\x1f\x8b"):
                data = gzip.GzipFile(fileobj=data)
            encoding = "utf-16" if data.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8"
            text = stack.enter_context(io.TextIOWrapper(data, encoding, "surrogateescape"))
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), start=1):
                if len(line) == MAX_LINE:
                    raise PardosaError(f"{name}, line {number}: longer than {MAX_LINE:,} characters")
                if line := line.lstrip("\ufeff").strip():
                    yield number, line
    except (EOFError, UnicodeError, zlib.error, gzip.BadGzipFile):
        raise PardosaError(f"{name} is damaged or cut short after line {number}") from None
    except OSError as error:
        raise PardosaError(f"cannot read {name}: {error.strerror}") from None


def parse(line: str) -> Record:
    """Raises PardosaError with what is wrong."""
    if not line.startswith("{"):
        raise PardosaError("this is SOIF, which is for export only" if line[0] == "@" else "not a JSON object")
    try:
        fields = msgspec.json.decode(line)
        # A misspelt `private` must not publish a page.
        if unknown := fields.keys() - RECORD_FIELDS:
            (nearest,) = get_close_matches(min(unknown)[:50].lower(), RECORD_FIELDS, n=1, cutoff=0)
            raise PardosaError(f"unknown field {min(unknown)[:50]}. The nearest known one is {nearest}")
        url = urls.normalise(fields["url"]) if isinstance(fields.get("url"), str) else None
        if url is None:
            raise PardosaError("url is missing, or is not a whole address of a kind that is crawled")
        # Other tools write null for what is absent, and 12.0 or "12" for 12.
        fields = {name: value for name, value in fields.items() if value is not None or name == "private"}
        fields |= {"url": urls.identity(url), "host": urls.host(url), "scheme": urls.scheme(url)}
        record = msgspec.convert(fields, Record, strict=False)
    except UnicodeError:
        raise PardosaError("not UTF-8. Save the file as UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise PardosaError(str(error).replace("`", "").replace(" - at $.", " in ")) from None
    times = (record.fetched_at, record.restored_at, record.published_at, record.modified_at, record.unavailable_after)
    if any(moment and moment.tzinfo is None for moment in times):
        raise PardosaError("a time lacks its zone. Write it as 2026-05-17T09:30:00Z")
    # The index keeps the latest copy of a page, so no crawl could replace one from the future.
    if not 0 < record.fetched_at.timestamp() < time.time() + _CLOCK_SKEW:
        raise PardosaError("fetched_at is in the future, or before 1970")
    if record.restored_at and record.restored_at.timestamp() > time.time() + _CLOCK_SKEW:
        raise PardosaError("restored_at is in the future")
    if record.rank <= 0:
        raise PardosaError("rank is not above 0")
    return record
