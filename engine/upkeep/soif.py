"""A record as a Harvest content summary, in the Summary Object Interchange Format of RFC 2655."""

from engine.model import Record


def summary(record: Record) -> bytes:
    """SOIF cannot say `noarchive` or `nosnippet`, so what they withhold is left out."""
    quotable = not (record.noarchive or record.nosnippet)
    attributes = {
        "Type": record.content_type,
        "Update-Time": round(record.fetched_at.timestamp()),
        "Last-Modification-Time": record.modified_at and round(record.modified_at.timestamp()),
        "Gatherer-Name": "Pardosa",
        "File-Size": record.size,
        "Title": record.title,
        "Author": record.author,
        "Language": record.language,
        "Description": not record.nosnippet and record.summary,
        "Headings": "\n".join(record.headings),
        "Keywords": "\n".join(dict.fromkeys(record.meta_keywords + record.weighty_words)),
        "URL-References": "\n".join(record.links),
        "Full-Text": quotable and record.body,
    }
    # Each value follows its size in bytes, so nothing in it needs escaping.
    values = ((name.encode(), str(value).encode()) for name, value in attributes.items() if value)
    lines = b"".join(b"%b{%d}:\t%b\n" % (name, len(value), value) for name, value in values)
    return b"@FILE { %b\n%b}\n" % (record.url.encode(), lines)
