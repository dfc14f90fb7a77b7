"""Dates as pages, sitemaps, feeds and headers write them."""

import re
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from html import escape

from turbohtml.extract import DateExtraction, dates

_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(\d\d))?")
_LEADING_DAY = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_EITHER_ORDER = re.compile(r"(?<![\d/-])(?:0?[1-9]|1[0-2])([/-])(?:0?[1-9]|1[0-2])\1\d\d")  # As in 03/04/2020.
_ANY_YEAR = DateExtraction(min_date=date(1900, 1, 1), max_date=date(2999, 1, 1))


def parse_date(text: str | None) -> datetime | None:
    """ISO 8601 or RFC 822, in UTC. A time with no zone is taken as UTC."""
    text = (text or "").strip()[:64]
    for parse in (datetime.fromisoformat, parsedate_to_datetime, _partial) if text else ():
        try:
            moment = parse(text)
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            continue
        # Year 1 and the Unix epoch are how programs write "unknown".
        return moment if moment.year > 1000 and moment.timestamp() != 0 else None
    return None


@lru_cache(maxsize=256)
def find_date(text: str) -> datetime | None:
    """Also a day written for people, such as "Updated 5 March 2017", unless its day and month could be swapped."""
    if (moment := parse_date(text)) or _EITHER_ORDER.search(text):
        return moment
    found = dates(f"<p>{escape(text)}", _ANY_YEAR)
    return parse_date(found.date) if found else None


def _partial(text: str) -> datetime:
    match = _LEADING_DAY.match(text) or _YEAR_OR_MONTH.fullmatch(text)
    if not match:
        raise ValueError(text)
    year, month, day = (*(int(part or 1) for part in match.groups()), 1)[:3]
    return datetime(year, month, day, tzinfo=UTC)
