"""A record as a Harvest content summary, in the Summary Object Interchange Format of RFC 2655."""

from datetime import UTC, datetime

import msgspec

from engine.index.quoting import Quoting
from engine.model import Record


def summary(record: Record) -> bytes:
    """SOIF cannot say what a page asks not to be shown, or until when, so that is left out."""
    if record.unavailable_after and record.unavailable_after <= datetime.now(UTC):
        return b""
    shown = Quoting(msgspec.to_builtins(record)).field
    attributes = {
        "Type": record.content_type,
        "Update-Time": round(record.fetched_at.timestamp()),
        "Last-Modification-Time": record.modified_at and round(record.modified_at.timestamp()),
        "Gatherer-Name": "Pardosa",
        "File-Size": record.size,
        "Title": record.title,
        "Author": record.author,
        "Language": record.language,
        "Description": shown("summary"),
        "Headings": "\n".join(shown("headings") or ()),
        "Keywords": "\n".join(dict.fromkeys([*record.meta_keywords, *(shown("weighty_words") or ())])),
        "URL-References": "\n".join(record.links),
        "Full-Text": shown("body"),
    }
    # Each value follows its size in bytes, so nothing in it needs escaping.
    values = ((name.encode(), str(value).encode()) for name, value in attributes.items() if value)
    lines = b"".join(b"%b{%d}:\t%b\n" % (name, len(value), value) for name, value in values)
    return b"@FILE { %b\n%b}\n" % (record.url.encode(), lines)
