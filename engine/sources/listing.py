"""What the sources share: a file that supplies other URLs' content, read whole each time that it changes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from scrapy.http import Response

from engine.dedup.prints import signed_hash
from engine.fetch.headers import asked_by, validators_of
from engine.frontier import parts
from engine.frontier.crawl_results import CrawlResult, Entry, Kind, Part, Supply, Validators
from engine.outcomes import Disposition, Outcome
from engine.schedule.scope import DiscoveredUrl
from engine.schedule.sites import Crawl
from engine.visits.interpret import interpret
from engine.visits.visit import Visit


def response_of(visit: Visit) -> Response:
    assert isinstance(visit.answer, Response), "sources recognise only responses"
    return visit.answer


def name_of(text: str) -> int:
    return signed_hash(text.encode(errors="replace"))


def is_private(visit: Visit) -> bool:
    """Whether it took a login. Publishing the site is decided later, each time that a record is built."""
    return visit.private or bool(visit.seed and visit.seed.needs_login)


def guest(crawl: Crawl, url: str, name: int, part: Part, via: str) -> Entry:
    return Entry(url, name, Kind.RECORD, part, via, crawl.admission.refusal_of_guest(url, via))


def sightings(visit: Visit, entries: Sequence[Entry]) -> tuple[DiscoveredUrl, ...]:
    known = visit.known
    wanted = (entry.url for entry in entries if not entry.via and entry.kind not in (Kind.OWN, Kind.ANNEX))
    return tuple(DiscoveredUrl(url, known.depth + 1, known.id) for url in wanted)


async def read_whole(visit: Visit, entries_of: Callable[[], Awaitable[tuple[list[Entry], str]]]) -> CrawlResult:
    """`entries_of` gives everything that the file holds, and a note on it. What it no longer holds is withdrawn."""
    known, response = visit.known, response_of(visit)
    if asked_by(response).noindex:
        return visit.crawled(Disposition(Outcome.NOINDEX))
    validators = validators_of(response)
    if known.is_conditional and validators.body_hash == known.body_hash:
        return visit.crawled(Disposition(Outcome.LISTING, "the same bytes"), validators=validators)
    entries, note = await entries_of()
    supply = Supply(tuple(entries), withdraw_before=visit.at)
    return visit.crawled(
        Disposition(Outcome.LISTING, note), validators=validators, found=sightings(visit, entries), supply=supply
    )


async def read_unrecognised(crawl: Crawl, visit: Visit) -> CrawlResult:
    """A notice in an archive's place says nothing of the archive's messages."""
    if not await crawl.retrying(lambda: parts.is_source(crawl.database, visit.known.id)):
        return await interpret(visit)
    if response_of(visit).body.strip():
        return visit.crawled(Disposition(Outcome.UNREADABLE, "it is no longer the kind of file that it was"))
    emptied = visit.crawled(Disposition(Outcome.LISTING, "it is empty"), validators=Validators(None, None, None))
    return replace(emptied, supply=Supply(withdraw_before=visit.at))
