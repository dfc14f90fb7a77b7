"""Judging by a site's behaviour: whether a page that reads like a wall is one, and what each kind of URL gives."""

from dataclasses import replace

from engine.dedup import fingerprinting
from engine.frontier.crawl_results import CrawlResult
from engine.outcomes import REDIRECTS, SAME_NOTICE, Outcome
from engine.schedule import landings, waste
from engine.schedule.scope import Role
from engine.visits.visit import Visit
from pipelines import urls
from pipelines.extractors import walls
from pipelines.extractors.content import Content
from pipelines.model import Directives, LinkKind, Record

_WALLS = {"missing": Outcome.SOFT_404, "login": Outcome.LOGIN_WALL, "blocked": Outcome.BLOCKED}
AS_FOR_NO_PAGE = "the host says the same of a URL that does not exist"


def evidence_of_wall(
    visit: Visit, notice: walls.Notice, record: Record, content: Content, asked: Directives
) -> str | None:
    """What shows that a page which reads like a wall is one. An honest page is still kept from being overwritten."""
    known, memory, marks = visit.known, visit.memory, fingerprinting.of(record)
    replaces = known.has_copy and marks.lead != known.lead
    if (notice.wall == "missing" and visit.is_start) or (visit.is_honest and not replaces):
        return None
    if marks.soft_404_hash == memory.soft_404_hash:
        return AS_FOR_NO_PAGE
    if marks.soft_404_hash in memory.notices:
        return SAME_NOTICE
    if notice.is_bare:
        return "it says nothing else"
    if visit.is_honest:
        return None
    if replaces and (name_hash(content) != known.name_hash or 2 * marks.word_count < (known.word_count or 0)):
        return "it has taken the place of a page"
    # A wall's noindex is about itself, and not about the page that it hides.
    if asked.noindex:
        return "it says noindex too"
    is_sign_in = notice.wall == "login" and content.has_password_field and _is_sign_on(visit)
    return "it is a password form at a sign-in address" if is_sign_in else None


def wall_outcome(visit: Visit, notice: walls.Notice) -> Outcome:
    """A sign-in page is a failure only where we had a page, or should have had one."""
    has_login = visit.seed is not None and visit.seed.needs_login
    if notice.wall == "login" and not (
        visit.known.has_copy or visit.is_start or (has_login and not _is_sign_on(visit))
    ):
        return Outcome.SIGN_IN
    return _WALLS[notice.wall]


def _is_sign_on(visit: Visit) -> bool:
    return landings.is_sign_on(visit.known.url, visit.seed.url if visit.seed else "")


def name_hash(content: Content) -> int:
    return fingerprinting.signed_hash("\n".join((content.title, *content.headings[:1])).encode(errors="replace"))


def learn_from(visit: Visit, crawled: CrawlResult) -> CrawlResult:
    """Tells the host's memory what this kind of URL has given."""
    known, memory, outcome = visit.known, visit.memory, crawled.result.outcome
    if known.has_copy or known.role != Role.PAGE or visit.reader:
        return crawled
    page = crawled.copy or (crawled.duplicate.original if crawled.duplicate else None)
    if page and memory.traps.repeats_above(known.url, page.fingerprints.soft_404_hash, doubtful=known.doubtful):
        crawled = replace(crawled, no_new_content=True)
    links = [link.url for link in crawled.links or () if link.kind is LinkKind.FOLLOW]
    links += (found.address for found in crawled.found)
    if crawled.copy:
        record = crawled.copy.record
        is_new = memory.waste.is_new("\n".join((record.title, record.body, *record.alt_text)), record.boilerplate)
        wasted = None if is_new or not record.body else waste.NOTHING_NEW
    elif crawled.duplicate:  # A page of another host is still news on this one.
        wasted = waste.NOTHING_NEW if urls.origin(crawled.duplicate.original.url) == urls.origin(known.url) else None
    elif outcome in (Outcome.NOINDEX, Outcome.SIGN_IN):
        wasted = "noindex" if outcome is Outcome.NOINDEX else "a sign-in page"
    elif outcome in REDIRECTS and links:
        wasted, links = "a redirect to sign in" if landings.is_sign_on(links[0], known.url) else None, []
    else:
        return crawled
    reopens = memory.waste.observe(known.url, wasted, links, is_page=bool(page))
    return replace(crawled, reopens=True) if reopens else crawled
