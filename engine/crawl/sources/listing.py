"""What the sources share: a file that supplies other URLs' content, read whole each time that it changes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from scrapy.http import Response

from engine.crawl.context import Crawl
from engine.crawl.fetched import Fetched
from engine.crawl.headers import asked_by, validators_of
from engine.crawl.interpret import interpret
from engine.frontier import parts
from engine.frontier.supply import Entry, Kind, Part, Supply
from engine.frontier.visits import Validators, Visit
from engine.policy.admission import Found
from engine.policy.outcomes import Outcome, Result
from engine.upkeep.prints import signed_hash


def response_of(fetched: Fetched) -> Response:
    assert isinstance(fetched.answer, Response), "sources recognise only responses"
    return fetched.answer


def name_of(text: str) -> int:
    return signed_hash(text.encode(errors="replace"))


def is_private(fetched: Fetched) -> bool:
    """Whether it took a login. Publishing the site is decided later, each time that a record is built."""
    return fetched.private or bool(fetched.seed and fetched.seed.needs_login)


def guest(crawl: Crawl, url: str, name: int, part: Part, via: str) -> Entry:
    return Entry(url, name, Kind.RECORD, part, via, crawl.admission.refusal_of_guest(url, via))


def sightings(fetched: Fetched, entries: Sequence[Entry]) -> tuple[Found, ...]:
    known = fetched.known
    wanted = (entry.url for entry in entries if not entry.via and entry.kind not in (Kind.OWN, Kind.ANNEX))
    return tuple(Found(url, known.depth + 1, known.id) for url in wanted)


async def read_whole(fetched: Fetched, entries_of: Callable[[], Awaitable[tuple[list[Entry], str]]]) -> Visit:
    """`entries_of` gives everything that the file holds, and a note on it. What it no longer holds is withdrawn."""
    known, response = fetched.known, response_of(fetched)
    if asked_by(response).noindex:
        return fetched.visit(Result(Outcome.NOINDEX))
    validators = validators_of(response)
    if known.is_conditional and validators.body_hash == known.body_hash:
        return fetched.visit(Result(Outcome.LISTING, "the same bytes"), validators=validators)
    entries, note = await entries_of()
    supply = Supply(tuple(entries), withdraw_before=fetched.at)
    return fetched.visit(
        Result(Outcome.LISTING, note), validators=validators, found=sightings(fetched, entries), supply=supply
    )


async def read_unrecognised(crawl: Crawl, fetched: Fetched) -> Visit:
    """A notice in an archive's place says nothing of the archive's messages."""
    if not await crawl.patiently(lambda: parts.is_source(crawl.database, fetched.known.id)):
        return await interpret(fetched)
    if response_of(fetched).body.strip():
        return fetched.visit(Result(Outcome.UNREADABLE, "it is no longer the kind of file that it was"))
    emptied = fetched.visit(Result(Outcome.LISTING, "it is empty"), validators=Validators(None, None, None))
    return replace(emptied, supply=Supply(withdraw_before=fetched.at))
