"""From a response to a visit: what the URL turned out to be, and what the index and the state should hear of it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import unquote

from scrapy.http import Response

from engine import urls
from engine.crawl.extraction import content_of, source_of
from engine.crawl.fetched import Fetched
from engine.crawl.headers import asked_by, header, location, validators_of
from engine.crawl.page import as_page, links_to_keep, record_of
from engine.errors import UnreadableError
from engine.frontier.queue import NAME_ONLY, Known
from engine.frontier.visits import Copy, Validators, Visit
from engine.model import Directives, LinkKind, Listed, Record
from engine.policy import landings, outcomes
from engine.policy.admission import Found, Role
from engine.policy.outcomes import REDIRECTS, Outcome, Result
from engine.upkeep import prints
from pipelines.extractors import directives as robots_tags
from pipelines.extractors import documents, walls
from pipelines.extractors.content import Content
from pipelines.extractors.lines import label

_WALLS = {"missing": Outcome.SOFT_404, "login": Outcome.LOGIN_WALL, "blocked": Outcome.BLOCKED}
_LEAST_NOTICE_WORDS = 5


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
        if known.is_conditional and validators.body_hash == known.body_hash:
            return fetched.visit(_unchanged(known, "the same bytes"), validators=validators)
        return await _read(fetched, response, asked, validators)
    if response.flags:  # Another protocol's own words for it.
        result = result._replace(detail=response.flags[0])
    if result.outcome in REDIRECTS:
        return _redirect(fetched, result, location(response))
    if result.outcome is Outcome.UNCHANGED:
        if not known.is_conditional:
            return fetched.visit(Result(Outcome.HTTP_ERROR, "HTTP 304 to a request that was not conditional"))
        return fetched.visit(Result(Outcome.NOINDEX) if asked.noindex else _unchanged(known, result.detail))
    if known.role == Role.GUESS and result.outcome not in outcomes.TRANSIENT:
        return fetched.visit(Result(Outcome.NO_SITEMAP, result.detail))
    return fetched.visit(result)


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
    if landings.is_sign_on(target, known.url):  # Whatever its status says, the page has not moved there.
        result = result._replace(outcome=Outcome.REDIRECTED)
    due_at = known.due_at if known.due_at < 1 else None
    root = _root(fetched, target)
    found = Found(target, known.depth, known.id, role=Role(known.role), hops=known.hops + 1, due_at=due_at, root=root)
    result = result._replace(detail=f"{result.detail} to {urls.identity(target)}")
    return fetched.visit(result, found=(found._replace(doubtful=known.doubtful),), target_id=urls.key(target))


async def _read(fetched: Fetched, response: Response, asked: Directives, validators: Validators) -> Visit:
    known, source = fetched.known, source_of(response, fetched.seed)
    try:
        content = await content_of(source, listing=known.role != Role.PAGE, urgent=known.urgent)
    except UnreadableError as error:
        if copy := _name_only(fetched, response, source.media_type, asked):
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
    if known.digest is None:
        fetched.memory.learn(known.url, content)
    return as_page(fetched, _record(fetched, response, content, asked), content, links, validators)


def _name_only(fetched: Fetched, response: Response, media_type: str, asked: Directives) -> Copy | None:
    """A document that cannot be read is still found by its name and the links to it."""
    known = fetched.known
    if known.has_copy or known.supplied or known.role != Role.PAGE or asked.noindex or fetched.seed is None:
        return None
    if media_type not in documents.LABELS:
        return None
    content = Content(content_type=media_type, title=label(unquote(known.url.rstrip("/").rpartition("/")[2])))
    record = _record(fetched, response, content, asked)
    return Copy(record, prints.of(record)._replace(digest=NAME_ONLY), None, None, proposed=False)


def _no_listing(fetched: Fetched, response: Response, content: Content) -> Visit:
    """A page served as /sitemap.xml is what this host says of a URL that does not exist."""
    if fetched.known.role == Role.GUESS and not content.needs_javascript:
        record = _record(fetched, response, content, Directives())
        if record.word_count >= _LEAST_NOTICE_WORDS:
            fetched.memory.missing_gist = prints.of(record).gist
    return fetched.visit(Result(Outcome.NO_SITEMAP, "it is a page"))


def _record(fetched: Fetched, response: Response, content: Content, asked: Directives) -> Record:
    modified = header(response, b"Last-Modified")
    return record_of(fetched, content, asked, size=len(response.body), private=fetched.private, last_modified=modified)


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
