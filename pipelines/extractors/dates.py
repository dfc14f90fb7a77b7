"""Dates as pages, sitemaps, feeds and headers write them."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(\d\d))?")
_LEADING_DAY = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")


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


def _partial(text: str) -> datetime:
    match = _LEADING_DAY.match(text) or _YEAR_OR_MONTH.fullmatch(text)
    if not match:
        raise ValueError(text)
    year, month, day = (*(int(part or 1) for part in match.groups()), 1)[:3]
    return datetime(year, month, day, tzinfo=UTC)
