"""From a response to a visit: what the URL turned out to be, and what the index and the state should hear of it."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from string import punctuation
from typing import Any
from urllib.parse import quote, unquote

from scrapy.http import Response

from engine import urls
from engine.crawl.extraction import content_of, source_of
from engine.crawl.memory import HostMemory
from engine.errors import UnreadableError
from engine.frontier.queue import NAME_ONLY, Known
from engine.frontier.visits import Copy, Validators, Visit
from engine.model import Directives, Link, LinkKind, Listed, Record
from engine.policy import outcomes
from engine.policy.admission import Found, Role
from engine.policy.outcomes import NEEDS_JAVASCRIPT, REDIRECTS, Outcome, Result
from engine.policy.politeness import http_time
from engine.policy.scope import Seed
from engine.upkeep import prints
from pipelines.extractors import directives as robots_tags
from pipelines.extractors import documents, walls
from pipelines.extractors.content import Content
from pipelines.extractors.lines import label
from pipelines.extractors.profile import SETTLED_AFTER
from pipelines.extractors.record import build_record

_WALLS = {"missing": Outcome.SOFT_404, "login": Outcome.LOGIN_WALL, "blocked": Outcome.BLOCKED}
# Deeper pages announce the feeds of their own comments, which would double the crawl.
_FEEDS_TO_DEPTH = 1
_LEAST_NOTICE_WORDS = 5


@dataclass(frozen=True, slots=True, repr=False)
class Fetched:
    """The item that enters the pipelines."""

    known: Known
    at: float
    answer: Response | Result  # A result where there was no response.
    memory: HostMemory
    seed: Seed | None = None
    is_start: bool = False
    private: bool = False
    awaited: bool = False
    reader: "Callable[[Fetched], Awaitable[Visit]] | None" = None  # For anything but an ordinary page.

    def visit(self, result: Result, **more: Any) -> Visit:
        return Visit(self.known, self.at, result, awaited=self.awaited, **more)


async def interpret(fetched: Fetched) -> Visit:
    if fetched.reader:
        return await fetched.reader(replace(fetched, reader=None))
    known, response = fetched.known, fetched.answer
    if isinstance(response, Result):
        return fetched.visit(response)
    asked = asked_by(response)
    result = outcomes.of_status(response.status)
    if result is None:
        validators = validators_of(response)
        if is_conditional(known) and validators.body_hash == known.body_hash:
            return fetched.visit(_unchanged(known, "the same bytes"), validators=validators)
        return await _read(fetched, response, asked, validators)
    if response.flags:  # Another protocol's own words for it.
        result = result._replace(detail=response.flags[0])
    if result.outcome in REDIRECTS:
        return _redirect(fetched, result, location(response))
    if result.outcome is Outcome.UNCHANGED:
        if not is_conditional(known):
            return fetched.visit(Result(Outcome.HTTP_ERROR, "HTTP 304 to a request that was not conditional"))
        return fetched.visit(Result(Outcome.NOINDEX) if asked.noindex else _unchanged(known, result.detail))
    if known.role == Role.GUESS and result.outcome not in outcomes.TRANSIENT:
        return fetched.visit(Result(Outcome.NO_SITEMAP, result.detail))
    return fetched.visit(result)


def is_conditional(known: Known) -> bool:
    """Whether "nothing has changed" would tell us all that we need."""
    if known.supplied:  # Its own text is kept in the state.
        return bool(known.etag or known.last_modified)
    return (known.has_copy and not known.proposed_removal) or (known.role == Role.LISTING and bool(known.body_hash))


def asked_by(response: Response) -> Directives:
    return robots_tags.from_headers(tag.decode("latin-1") for tag in response.headers.getlist(b"X-Robots-Tag"))


def validators_of(response: Response) -> Validators:
    body_hash = prints.signed_hash(response.body + b"".join(response.headers.getlist(b"X-Robots-Tag")))
    return Validators(header(response, b"ETag"), header(response, b"Last-Modified"), body_hash)


def header(response: Response, name: bytes) -> str | None:
    value = response.headers.get(name)
    return value.decode() if value and re.fullmatch(rb"[ -~]{1,1000}", value) else None


def location(response: Response) -> str | None:
    value = response.headers.get(b"Location")
    return urls.resolve(response.url, quote(value, safe=punctuation)) if value else None


def _unchanged(known: Known, detail: str) -> Result:
    return Result(Outcome.LISTING if known.role == Role.LISTING else Outcome.UNCHANGED, detail)


def _redirect(fetched: Fetched, result: Result, target: str | None) -> Visit:
    known = fetched.known
    if target is None:
        return fetched.visit(Result(Outcome.HTTP_ERROR, f"{result.detail} to nowhere that can be crawled"))
    if urls.key(target) == known.id:
        return fetched.visit(Result(Outcome.REDIRECT_LOOP, "it redirects to itself"))
    if known.role == Role.GUESS and not re.search(r"sitemap.*\.(xml|txt)", target, re.IGNORECASE):
        return fetched.visit(Result(Outcome.NO_SITEMAP, result.detail))
    due_at = known.due_at if known.due_at < 1 else None
    root = _root(fetched, target)
    found = Found(target, known.depth, known.id, role=Role(known.role), hops=known.hops + 1, due_at=due_at, root=root)
    result = result._replace(detail=f"{result.detail} to {urls.identity(target)}")
    return fetched.visit(result, found=(found._replace(doubtful=known.doubtful),), target_id=urls.key(target))


async def _read(fetched: Fetched, response: Response, asked: Directives, validators: Validators) -> Visit:
    known = fetched.known
    try:
        content = await content_of(response, fetched.seed, listing=known.role != Role.PAGE)
    except UnreadableError as error:
        if copy := _name_only(fetched, response, asked):
            return fetched.visit(Result(Outcome.UNREADABLE, str(error)), copy=copy)
        raise
    if content.listed is not None:
        result = Result(Outcome.LISTING, f"lists {len(content.listed):,} URLs")
        return fetched.visit(result, validators=validators, found=_entries(fetched, content.listed))
    if content.refresh and urls.key(content.refresh) != known.id:
        # Browsers and other engines take an instant refresh for a move.
        return _redirect(fetched, Result(Outcome.MOVED, "meta refresh"), content.refresh)
    asked = robots_tags.combine(asked, content.directives)
    if known.role == Role.GUESS or fetched.seed is None:
        return _no_listing(fetched, response, content)
    wall = walls.looks_like(content)
    # A login or block page often says noindex, which is about itself and not about the page that it hides.
    if wall and (wall != "missing" or not fetched.is_start):
        return fetched.visit(Result(_WALLS[wall]))
    links = links_to_keep(content.links, asked, known.depth)
    if asked.noindex and (fetched.private or fetched.seed.needs_login):
        # Without a record to mark them private, its links would give their text to everyone. They are only followed.
        found = (Found(link.url, known.depth + 1, known.id) for link in links if link.kind is LinkKind.FOLLOW)
        return fetched.visit(Result(Outcome.NOINDEX), links=(), found=tuple(found))
    if asked.noindex:
        return fetched.visit(Result(Outcome.NOINDEX), links=links)
    return as_page(fetched, _record(fetched, response, content, asked), content, links, validators)


def _name_only(fetched: Fetched, response: Response, asked: Directives) -> Copy | None:
    """A document that cannot be read is still found by its name and the links to it."""
    known = fetched.known
    if known.has_copy or known.supplied or known.role != Role.PAGE or asked.noindex or fetched.seed is None:
        return None
    if (media_type := source_of(response, fetched.seed).media_type) not in documents.LABELS:
        return None
    content = Content(content_type=media_type, title=label(unquote(known.url.rstrip("/").rpartition("/")[2])))
    record = _record(fetched, response, content, asked, learn=False)
    return Copy(record, prints.of(record)._replace(digest=NAME_ONLY), None, None, proposed=False)


def _no_listing(fetched: Fetched, response: Response, content: Content) -> Visit:
    """A page served as /sitemap.xml is what this host says of a URL that does not exist."""
    if fetched.known.role == Role.GUESS and not content.needs_javascript:
        record = _record(fetched, response, content, Directives(), learn=False)
        if record.word_count >= _LEAST_NOTICE_WORDS:
            fetched.memory.missing_gist = prints.of(record).gist
    return fetched.visit(Result(Outcome.NO_SITEMAP, "it is a page"))


def _record(fetched: Fetched, response: Response, content: Content, asked: Directives, *, learn: bool = True) -> Record:
    known, memory = fetched.known, fetched.memory
    if learn and known.digest is None:
        memory.profile.learn(known.url, content)
        memory.learnt()
    modified = http_time(header(response, b"Last-Modified") or "")
    return build_record(
        known.url,
        content,
        memory.profile,
        size=len(response.body),
        fetched_at=datetime.fromtimestamp(round(fetched.at, 3), UTC),
        last_modified=datetime.fromtimestamp(modified, UTC) if modified and 0 < modified < fetched.at + 86400 else None,
        directives=asked,
        private=fetched.private,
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
    if marks.digest == known.digest:
        return fetched.visit(
            Result(Outcome.UNCHANGED, "the same text"), validators=validators, links=links, barren=True
        )
    text = f"{record.title}\n{record.body}"
    barren = not memory.traps.observe(known.url, known.depth, text, [link.url for link in links])
    canonical_id, found = canonical_of(known, content, doubtful=barren)
    learnt_from = memory.profile.pages if memory.profile.pages < SETTLED_AFTER else None
    replaced = known.lead is not None and (marks.lead != known.lead or known.proposed_removal is False)
    notes = [content.cut, NEEDS_JAVASCRIPT if content.needs_javascript else None, *record.spam]
    return fetched.visit(
        Result(Outcome.ADDED if known.digest is None else Outcome.CHANGED, "; ".join(filter(None, notes))),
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
        return tuple(link._replace(kind=LinkKind.NOFOLLOW) for link in links)
    return links if depth <= _FEEDS_TO_DEPTH else tuple(link for link in links if link.kind is not LinkKind.FEED)


def _entries(fetched: Fetched, listed: Sequence[Listed]) -> tuple[Found, ...]:
    known = fetched.known
    entries = []
    for url, modified_at, is_listing in listed:
        found = Found(url, known.depth + 1, known.id, listed_at=modified_at.timestamp() if modified_at else None)
        if is_listing:
            found = found._replace(depth=known.depth, role=Role.LISTING, hops=known.hops + 1, root=_root(fetched, url))
        entries.append(found)
    return tuple(entries)


def _root(fetched: Fetched, url: str) -> str | None:
    """A sitemap that lives on a host outside the scope may lead on to others on that host."""
    return fetched.memory.root if urls.authority(url) == urls.authority(fetched.known.url) else None
