"""What one visit found, as the pipeline stages hand it on and the ledger stores it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from engine.frontier.queue import Known
from engine.frontier.supply import Supply
from engine.model import Link, Record
from engine.policy.admission import Found
from engine.policy.outcomes import Outcome, Result

HISTORY_LENGTH = 12


class Validators(NamedTuple):
    etag: str | None
    last_modified: str | None
    body_hash: int | None


class Prints(NamedTuple):
    """A page's fingerprints, named as in the `pages` table."""

    digest: int
    lead: int  # Of the title and opening. When that changes, the page may have been replaced.
    gist: int  # Of all its text, less its own address.
    text_digest: int | None
    sketch: bytes
    word_count: int


class Signals(NamedTuple):
    """The fields of a record that the link pass owns."""

    anchors: tuple[str, ...] = ()
    rank: float = 1.0
    duplicates: tuple[str, ...] = ()
    link_farm: bool = False

    @classmethod
    def of(cls, record: Record) -> "Signals":
        return cls(record.anchors, record.rank, record.duplicates, record.link_farm)

    def onto(self, record: Record) -> Record:
        return replace(record, **self._asdict())


@dataclass(frozen=True, slots=True)
class Copy:
    """New content for the index."""

    record: Record
    prints: Prints
    canonical_id: int | None
    learnt_from: int | None
    proposed: bool  # It waits for review instead of going straight to the index.


class Original(NamedTuple):
    """A page that stands in the index for itself."""

    id: int
    url: str
    version: int
    private: bool
    prints: Prints


class Twin(NamedTuple):
    """The bytes of an original at another URL, which need no document."""

    original: Original
    canonical_id: int | None


@dataclass(frozen=True, slots=True)
class Visit:
    known: Known
    at: float
    result: Result
    copy: Copy | None = None
    twin: Twin | None = None
    validators: Validators | None = None  # None keeps the stored ones.
    links: tuple[Link, ...] | None = None  # None keeps the stored ones.
    barren: bool = False
    found: tuple[Found, ...] = ()  # Besides the links: a redirect's target, a sitemap's entries.
    target_id: int | None = None
    age: float | None = None
    supply: Supply | None = None
    awaited: bool = False  # The crawl can do nothing else until this is stored.

    @property
    def version(self) -> int:
        """As a record fetched at this time would have."""
        return round(self.at * 1000)


class Event(NamedTuple):
    at: float
    outcome: Outcome
    detail: str


def history(packed: bytes | None) -> list[Event]:
    return msgspec.msgpack.decode(packed, type=list[Event]) if packed else []


def with_event(packed: bytes | None, at: float, result: Result) -> bytes:
    return msgspec.msgpack.encode([*history(packed), (at, *result)][-HISTORY_LENGTH:])
