"""Broken links, with the pages that hold them."""

from collections.abc import Iterable, Iterator

import sqlalchemy as sql
from msgspec import Struct

from engine.frontier import links
from engine.frontier.database import Database, chunks
from engine.frontier.tables import urls
from engine.outcomes import BROKEN, Disposition, Outcome
from engine.reports.health import on_site
from engine.schedule.scope import MAX_REDIRECTS

MAX_HOLDERS = 1000


class BrokenLink(Struct, frozen=True):
    url: str
    problem: str
    pages: list[str]  # Those that hold the link, up to MAX_HOLDERS.
    page_count: int


def broken_links(database: Database, site: str | None = None) -> list[BrokenLink]:
    """Links to URLs of the site that are gone, or that redirect to one that is."""
    query = sql.select(urls.c.id, urls.c.url, urls.c.outcome, urls.c.detail, urls.c.target_id)
    missing = database.rows(query.where(urls.c.outcome.in_(BROKEN), on_site(urls, site)))
    problems = {row.id: (row.url, str(Disposition(Outcome(row.outcome), row.detail))) for row in missing}
    moved = database.rows(query.where(urls.c.target_id.is_not(None), on_site(urls, site))) if problems else []
    for _ in range(MAX_REDIRECTS):
        problems |= {
            row.id: (row.url, f"redirects to {problems[row.target_id][0]}, which is broken")
            for row in moved
            if row.target_id in problems
        }
    holders = {
        key: it
        for chunk in chunks(problems, 100_000)
        for key, it in links.holders(database, chunk, MAX_HOLDERS).items()
    }
    found = (BrokenLink(*problems[key], each.first, each.total) for key, each in holders.items())
    return sorted(found, key=lambda link: (-link.page_count, link.url))


def as_table(broken: Iterable[BrokenLink]) -> Iterator[tuple[str, str, str]]:
    """A header, and one row for each page that holds a link."""
    yield "broken_url", "problem", "page"
    yield from ((link.url, link.problem, page) for link in broken for page in link.pages)
