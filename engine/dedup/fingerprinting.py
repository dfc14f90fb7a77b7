"""A record's fingerprints: the hashes by which the state compares pages without holding their text."""

import re
import struct
from urllib.parse import unquote

from xxhash import xxh3_64_intdigest

from engine.frontier.crawl_results import Fingerprints
from pipelines import urls
from pipelines.extractors import fingerprints
from pipelines.model import Record

_STAMP = re.compile(r"\d[0-9a-f:.-]{5,}")  # Times and request numbers.
_SHORT_PAGE = 4000


def of(record: Record) -> Fingerprints:
    sketch, text_digest = fingerprints.sketch(record), fingerprints.text_digest(record)
    return Fingerprints(
        digest=fingerprints.digest(record),
        lead=signed_hash("\n".join((record.title, *record.first_lines[:2])).encode()),
        soft_404_hash=text_digest if text_digest and len(record.body) >= _SHORT_PAGE else _soft_404_hash(record),
        text_digest=text_digest,
        sketch=struct.pack(f"<{len(sketch)}q", *sketch),
        word_count=record.word_count,
    )


def _soft_404_hash(record: Record) -> int:
    """The same for every copy of one error notice, whatever address it echoes and whatever is learnt as template."""
    text = f"{record.title}\n{record.body}\n{record.boilerplate}"
    path = urls.path_and_query(record.url)
    for echo in (record.url, path, unquote(path)) if path != "/" else ():
        text = text.replace(echo, "")
    return signed_hash(b"\n".join(sorted(set(_STAMP.sub("", text).encode().split(b"\n")) - {b""})))


def signed_hash(data: bytes, seed: int = 0) -> int:
    return xxh3_64_intdigest(data, seed) - 2**63
