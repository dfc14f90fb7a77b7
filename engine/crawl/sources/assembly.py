"""The visit to a URL that has supplied parts. A fetch only renews the URL's own part; the record is built from all."""

from dataclasses import replace

from engine import urls
from engine.crawl.context import Crawl
from engine.crawl.fetched import Fetched
from engine.crawl.interpret import interpret
from engine.crawl.page import as_page, record_of
from engine.crawl.sources import listing
from engine.crawl.threads import in_thread
from engine.errors import UnreadableError
from engine.frontier import parts
from engine.frontier.parts import Stored
from engine.frontier.supply import Entry, Kind, Part, Supply
from engine.frontier.visits import Validators, Visit
from engine.index import reading
from engine.model import Directives, Link, Record
from engine.policy import order, records, revisit
from engine.policy.admission import Found
from engine.policy.outcomes import BROKEN, GOOD, REDIRECTS, Outcome, Result
from pipelines.extractors import merging
from pipelines.extractors.content import Content

_UNREAD = Validators(None, None, None)
_NO_TEXT = BROKEN | {Outcome.ROBOTS, Outcome.MOVED}
# The URL is there, but a description is all that we can have of it.
_CLOSED = frozenset({Outcome.ROBOTS, Outcome.UNSUPPORTED, Outcome.TOO_LARGE, Outcome.UNREADABLE})
_NOINDEX = Part(Content(content_type="text/html", directives=Directives(noindex=True)))


async def read(crawl: Crawl, fetched: Fetched) -> Visit:
    known = fetched.known
    stored = await crawl.patiently(lambda: parts.load(crawl.database, known.id))
    assembly = _Assembly(crawl, fetched, stored)
    if fetched.answer is records.IN_HAND:
        await assembly.recall()
    elif isinstance(fetched.answer, Result) and fetched.answer.outcome in (Outcome.BANNED, Outcome.TRAP):
        return fetched.visit(fetched.answer)
    else:
        await assembly.renew()
    return assembly.finish()


def build(fetched: Fetched, part: Part, validators: Validators = _UNREAD) -> Visit:
    known, memory, content = fetched.known, fetched.memory, part.content
    if content.directives.noindex:
        return fetched.visit(Result(Outcome.NOINDEX, content.cut or ""))
    if known.digest is None and (known.via or not known.supplied):
        memory.learn(known.url, content)
    private = part.private and not (fetched.seed and fetched.seed.publish)
    record = record_of(fetched, content, Directives(), size=part.size, private=private)
    return as_page(fetched, replace(record, spam=part.spam), content, content.links, validators)


class _Assembly:
    def __init__(self, crawl: Crawl, fetched: Fetched, stored: list[Stored]) -> None:
        self._crawl, self._fetched, self._known = crawl, fetched, fetched.known
        self._live = {kind: [it.part for it in stored if it.kind is kind and it.part] for kind in Kind}
        self._is_deleted = not self._live[Kind.RECORD] and any(it.kind is Kind.RECORD for it in stored)
        self._own = next(iter(self._live[Kind.OWN]), None)
        self._answer: Visit | None = None  # What the fetch came to, as an ordinary page.
        claims = {claim.owner: claim for claim in self._live[Kind.CLAIM]}
        # A file that several records point to, such as a licence, belongs to none of them.
        self._claim = claims.popitem()[1] if len(claims) == 1 and not self._live[Kind.RECORD] else None

    async def recall(self) -> None:
        """A page that was crawled before anything was supplied for it has its text in the index."""
        known = self._known
        if self._own is None and known.digest is not None and not known.built and not known.via:
            found = await in_thread(lambda: reading.records(self._crawl.stores.cluster, [known.url]))
            self._own = _part_of(found[known.url], None) if found else None

    async def renew(self) -> None:
        fetched = self._fetched
        # The stored digest is that of the whole, so the page alone is always read as if it had changed.
        unknown = self._known._replace(digest=0 if self._own else None, body_hash=None)
        self._answer = answer = await _interpret(replace(fetched, known=unknown))
        if answer.copy:
            self._own = _part_of(answer.copy.record, answer.links or (), listing.is_private(fetched))
        elif answer.result.outcome is Outcome.NOINDEX:
            self._own = _NOINDEX
        elif answer.result.outcome in _NO_TEXT:
            self._own = None

    def finish(self) -> Visit:
        known, answer = self._known, self._answer
        if self._is_deleted or (known.via and not self._live[Kind.RECORD]):
            return self._fetched.visit(Result(Outcome.GONE, "its source no longer holds it"))
        visit = self._visit()
        entries = [*self._own_entries(), *self._claims(), *self._forwarded()]
        due_at = None
        if known.via:
            due_at = self._fetched.at + revisit.LONGEST if visit.result.outcome in GOOD else None
        elif answer is None and (known.due_at == order.BUILD_THEN_FETCH or not self._live[Kind.OWN]):
            due_at = 1 + order.cost(known.url)
        # Most records have no parts of their own to keep, and so cost no more than a page.
        has_any = entries or not known.via
        supply = Supply(tuple(entries), withdraw_before=self._fetched.at if has_any else None, due_at=due_at)
        found = (*visit.found, *listing.sightings(self._fetched, entries))
        links = answer.links if answer else None  # Only a fetch knows them.
        return replace(visit, known=known, supply=supply, found=found, links=links, validators=self._validators())

    def _visit(self) -> Visit:
        fetched, answer, own = self._fetched, self._answer, self._own
        record, descriptions = self._live[Kind.RECORD], self._live[Kind.DESCRIPTION]
        was_read = answer is None or answer.result.outcome in GOOD
        if answer and not (was_read or record or (descriptions and answer.result.outcome in _CLOSED)):
            return answer
        if owner := self._owner():
            return fetched.visit(Result(Outcome.ANNEX, owner), target_id=urls.key(owner))
        if not (pieces := [*record, *descriptions, *filter(None, [own]), *self._live[Kind.ANNEX]]):
            withdrawn = Result(Outcome.GONE, "its description was withdrawn")
            return fetched.visit(withdrawn if self._known.has_copy else Result(Outcome.QUEUED))
        content = merging.merge(
            [it.content for it in record],
            [it.content for it in descriptions],
            own.content if own else None,
            [it.content for it in self._live[Kind.ANNEX]],
        )
        size, spam = sum(it.size for it in pieces), own.spam if own else ()
        visit = build(fetched, Part(content, size, any(it.private for it in pieces), spam))
        if answer is None and not own and visit.result.outcome in GOOD and not self._known.via:
            return replace(visit, result=visit.result._replace(detail="from its description, before any fetch"))
        if answer and not was_read and visit.result.outcome in GOOD:
            return replace(
                visit, result=visit.result._replace(detail=f"described, but the fetch gave: {answer.result}")
            )
        return visit

    def _owner(self) -> str | None:
        """The record whose result this URL's text goes into."""
        own, claim = self._own, self._claim
        return claim.owner if own and claim and merging.is_annex(own.content, claim.content.title) else None

    def _validators(self) -> Validators:
        """With no hash of the body, two records are never taken for copies because their pages are."""
        fresh = self._answer and self._answer.validators
        if not self._own or self._own is _NOINDEX or not (fresh or self._live[Kind.OWN]):
            return _UNREAD
        return Validators(*(fresh or (self._known.etag, self._known.last_modified))[:2], None)

    def _own_entries(self) -> list[Entry]:
        if not self._own:
            return []
        entries = [Entry(self._known.url, Kind.OWN, Kind.OWN, self._own)]
        if owner := self._owner():
            entries.append(Entry(owner, Kind.ANNEX, Kind.ANNEX, self._own))
        return entries

    def _claims(self) -> list[Entry]:
        """A record claims its files, those on its landing page, and wherever that page redirects."""
        known, record = self._known, self._live[Kind.RECORD]
        if record:
            claim = Part(Content(content_type="", title=record[0].content.title), owner=known.url)
        elif self._claim:
            claim = self._claim
        else:
            return []
        wanted = [url for part in record for url in part.claims]
        if self._own and (record or self._owner()):
            wanted += records.files_among(known.url, self._own.content.links)
        if self._answer and self._answer.result.outcome in REDIRECTS:
            wanted += [it.address for it in self._answer.found if records.is_related(known.url, it.address)]
        elif not known.via and (self._answer is None or self._answer.result.outcome not in GOOD | _NO_TEXT):
            wanted += parts.claimed_by(self._crawl.database, known.id)
        admitted = (url for url in dict.fromkeys(wanted) if not self._crawl.admission.refusal(Found(url)))
        return [Entry(url, urls.key(url), Kind.CLAIM, claim) for url in admitted if urls.key(url) != known.id]

    def _forwarded(self) -> list[Entry]:
        """A description of /docs is one of /docs/, but that of a dead page is not one of the home page."""
        answer = self._answer
        moved = answer.found if answer and answer.result.outcome in REDIRECTS else ()
        return [
            Entry(found.address, Kind.DESCRIPTION, Kind.DESCRIPTION, part)
            for found in moved
            for part in self._live[Kind.DESCRIPTION][:1]
            if records.is_respelling(self._known.url, found.address)
        ]


async def _interpret(fetched: Fetched) -> Visit:
    try:
        return await interpret(fetched)
    except UnreadableError as error:
        return fetched.visit(Result(Outcome.UNREADABLE, str(error)))


def _part_of(record: Record, links: tuple[Link, ...] | None, private: bool = False) -> Part:
    return Part(merging.content_of(record, links), record.size, private or record.private, record.spam)
