"""Content that one URL supplies for another: an archive's messages, a repository's records, a site's descriptions."""

from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from engine.policy.outcomes import Result
from pipelines.extractors.content import Content


class Kind(IntEnum):
    """In the order in which they speak for a URL."""

    RECORD = 0  # It stands or falls by its source's word, whatever its URL answers.
    DESCRIPTION = 1  # It goes with its page.
    OWN = 2  # What the URL itself last answered.
    ANNEX = 3  # The text of a record's file, or of its landing page.
    CLAIM = 4  # Says that this URL may be such an annex.


class Part(Struct, frozen=True, array_like=True):
    content: Content
    size: int = 0
    private: bool = False
    spam: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()  # A record's files.
    owner: str | None = None  # A claim's record.


class Entry(NamedTuple):
    url: str
    name: int  # Tells it from the source's other entries, even when its URL changes.
    kind: Kind
    part: Part
    via: str | None = None  # Set if the URL is never requested. It is then in scope as long as this one is.
    refusal: Result | None = None  # Of such a URL.


class Supply(NamedTuple):
    """What a visit adds to the store of parts. It is committed with the visit."""

    entries: tuple[Entry, ...] = ()
    deleted: tuple[int, ...] = ()  # Names.
    withdraw_before: float | None = None  # Whatever the source has not supplied since then is gone.
    due_at: float | None = None  # Overrides the time of the source's next visit.
    address: str | None = None  # What that visit requests.
    progress: bytes | None = None  # Of a harvest that takes many requests.
    spent: int = 0  # Its share of the site's budget.
    begun: tuple[tuple[str, str, bytes], ...] = ()  # Other URLs' harvests: each URL, first request and progress.
