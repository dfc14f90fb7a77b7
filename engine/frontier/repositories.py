"""What is known of each OAI-PMH repository, as its harvest stores it with each page."""

import msgspec
from msgspec import Struct

from engine.sources.harvest import Pass
from pipelines.extractors.oai import Identity


class Progress(Struct, frozen=True):
    identity: Identity | None = None
    since: str | None = None  # The next harvest's `from`.
    completed_at: float | None = None
    full_at: float | None = None
    run: Pass | None = None


def decode(stored: bytes | None) -> Progress:
    return msgspec.msgpack.decode(stored, type=Progress) if stored else Progress()
