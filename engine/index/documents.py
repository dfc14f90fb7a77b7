"""Records as the index holds them. Fields that exist only to be searched are derived here, and nowhere else."""

from collections.abc import Sequence
from dataclasses import fields

import msgspec

from engine import urls
from engine.index.cluster import Json
from engine.model import Record

RECORD_FIELDS = tuple(field.name for field in fields(Record))


def to_source(record: Record) -> Json:
    return {name: getattr(record, name) for name in RECORD_FIELDS}


def from_source(source: Json) -> Record:
    """Derived fields are dropped, so `to_source(from_source(old))` moves a document to the current mapping."""
    return msgspec.convert(source, Record)


def linked_alias(alias: str) -> str:
    """URLs that are only linked to have an index of their own, so the main one holds pages alone."""
    return f"{alias}-linked"


def linked_source(url: str, anchors: Sequence[str], rank: float, *, image: bool, private: bool) -> Json:
    return {"url": url, "host": urls.host(url), "anchors": anchors, "rank": rank, "image": image, "private": private}
