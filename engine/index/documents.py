"""Records as the index holds them. Fields that exist only to be searched are derived here, and nowhere else."""

from collections.abc import Sequence
from dataclasses import fields
from urllib.parse import unquote

import msgspec

from engine import urls
from engine.index.cluster import Json
from engine.index.quoting import Quoting
from engine.model import Record
from engine.query.analysis import composed
from engine.query.fields import STEMMED_SECTIONS, fence, stemmed_as

RECORD_FIELDS = tuple(field.name for field in fields(Record))
_PROSE = (*STEMMED_SECTIONS, "meta_keywords", "author", "boilerplate", "unquotable")
# What a result shows. `preview` repeats these in a doc value, which the server gives without loading the page.
PREVIEWED = ("title", "size", "date", "content_type", "language", "noarchive", "nosnippet", "max_snippet")
_OPENING = 300  # Characters.


def to_source(record: Record) -> Json:
    source = {name: getattr(record, name) for name in RECORD_FIELDS}
    for name in _PROSE:
        text = source[name]
        source[name] = composed(text) if isinstance(text, str) else [composed(line) for line in text]
    source["date"] = record.modified_at or record.fetched_at
    source["anchor_count"] = len(set(record.anchors))
    source["url_words"] = [_url_words(url) for url in (record.url, *record.duplicates)]
    sites = {link.split("/", 3)[2] for link in record.links if "://" in link}
    source["link_hosts"] = sorted({urls.host(f"http://{site}/") for site in sites})
    if language := stemmed_as(record.language):
        source["stems"] = {language: _sections(source)}
    source["preview"] = _preview(source)
    source["source_bytes"] = len(msgspec.json.encode(source))
    return source


def from_source(source: Json) -> Record:
    """Derived fields are dropped, so `to_source(from_source(old))` moves a document to the current mapping."""
    return msgspec.convert(source, Record)


def linked_alias(alias: str) -> str:
    """URLs that are only linked to have an index of their own, so the main one holds pages alone."""
    return f"{alias}-linked"


def linked_source(url: str, anchors: Sequence[str], rank: float, *, image: bool, private: bool) -> Json:
    return {
        "url": url,
        "host": urls.host(url),
        "anchors": [composed(text) for text in anchors],
        "anchor_count": len(set(anchors)),
        "rank": rank,
        "image": image,
        "private": private,
        "url_words": _url_words(url),
    }


def _preview(source: Json) -> str:
    quoting = Quoting(source)
    opening = "" if quoting.limit == 0 else quoting.quotable("summary") or quoting.quotable("body")
    return msgspec.json.encode({name: source[name] for name in PREVIEWED} | {"opening": opening[:_OPENING]}).decode()


def _url_words(url: str) -> str:
    return composed(unquote(url.partition("://")[2]))


def _sections(source: Json) -> list[str]:
    values: list[str] = []
    for section in STEMMED_SECTIONS:
        text = source[section]
        values += [text] if isinstance(text, str) else text
        values.append(fence(section))
    return values
