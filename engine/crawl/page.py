"""From a page's content to its record, and to the visit that brings it: new, changed, unchanged or a soft 404."""

from datetime import UTC, datetime

from engine import urls
from engine.crawl.fetched import Fetched
from engine.frontier.queue import Known
from engine.frontier.visits import Copy, Validators, Visit
from engine.model import Directives, Link, LinkKind, Record
from engine.policy.admission import Found
from engine.policy.outcomes import NEEDS_JAVASCRIPT, Outcome, Result
from engine.policy.politeness import http_time
from engine.policy.revisit import DAY
from engine.upkeep import prints
from pipelines.extractors.content import Content
from pipelines.extractors.profile import SETTLED_AFTER
from pipelines.extractors.record import build_record

# Deeper pages announce the feeds of their own comments, which would double the crawl.
_FEEDS_TO_DEPTH = 1


def record_of(
    fetched: Fetched, content: Content, asked: Directives, *, size: int, private: bool, last_modified: str | None = None
) -> Record:
    modified = http_time(last_modified or "")
    return build_record(
        fetched.known.url,
        content,
        fetched.memory.profile,
        size=size,
        fetched_at=datetime.fromtimestamp(round(fetched.at, 3), UTC),
        last_modified=datetime.fromtimestamp(modified, UTC) if modified and 0 < modified < fetched.at + DAY else None,
        directives=asked,
        private=private,
    )


def as_page(
    fetched: Fetched, record: Record, content: Content, links: tuple[Link, ...], validators: Validators
) -> Visit:
    known, memory = fetched.known, fetched.memory
    marks = prints.of(record)
    if fetched.is_start:
        memory.start_gists.add(marks.gist)
    elif marks.gist == memory.missing_gist and marks.gist not in memory.start_gists:
        return fetched.visit(Result(Outcome.SOFT_404, "the host says the same of a URL that does not exist"))
    is_same = marks.digest == known.digest
    if is_same and not known.is_outdated:
        return fetched.visit(
            Result(Outcome.UNCHANGED, "the same text"), validators=validators, links=links, barren=True
        )
    text = f"{record.title}\n{record.body}"
    barren = not memory.traps.observe(known.url, known.depth, text, [link.url for link in links])
    canonical_id, found = canonical_of(known, content, doubtful=barren)
    learnt_from = memory.profile.pages if memory.profile.pages < SETTLED_AFTER else None
    has_same_bytes = validators.body_hash is not None and validators.body_hash == known.body_hash
    replaced = known.proposed_removal is False or (known.has_copy and marks.lead != known.lead and not has_same_bytes)
    outcome = Outcome.ADDED if known.digest is None else Outcome.UNCHANGED if is_same else Outcome.CHANGED
    notes = [content.cut, NEEDS_JAVASCRIPT if content.needs_javascript else None, *record.spam]
    return fetched.visit(
        Result(outcome, "; ".join(filter(None, notes))),
        copy=Copy(record, marks, canonical_id, learnt_from, replaced),
        validators=validators,
        links=links,
        barren=barren,
        found=found,
        age=fetched.at - record.modified_at.timestamp() if record.modified_at else None,
    )


def canonical_of(known: Known, content: Content, *, doubtful: bool) -> tuple[int | None, tuple[Found, ...]]:
    """The other URL that the page calls canonical, as its id and as a sighting."""
    if not content.canonical or (key := urls.key(content.canonical)) == known.id:
        return None, ()
    return key, (Found(content.canonical, known.depth + 1, known.id, doubtful=doubtful),)


def links_to_keep(links: tuple[Link, ...], asked: Directives, depth: int) -> tuple[Link, ...]:
    if asked.nofollow:
        return tuple(Link(link.url, link.text, LinkKind.NOFOLLOW) for link in links)
    return links if depth <= _FEEDS_TO_DEPTH else tuple(link for link in links if link.kind is not LinkKind.FEED)
