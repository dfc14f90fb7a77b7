"""Broken links, with the pages that hold them."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from engine.frontier import link_store, lookups
from engine.frontier.database import Database, chunks
from engine.schedule.scope import MAX_REDIRECTS

MAX_HOLDERS = 1000


class BrokenLink(Struct, frozen=True):
    url: str
    problem: str
    pages: list[str]  # Those that hold the link, up to MAX_HOLDERS.
    page_count: int


def broken_links(database: Database, site: str | None = None) -> list[BrokenLink]:
    """Links to URLs of the site that are gone, or that redirect to one that is."""
    problems = {key: (url, str(result)) for key, (url, result) in lookups.broken(database, site).items()}
    moved = lookups.redirecting(database, site) if problems else []
    for _ in range(MAX_REDIRECTS):
        problems |= {
            key: (url, f"redirects to {problems[target][0]}, which is broken")
            for key, url, target in moved
            if target in problems
        }
    holders = {
        key: it
        for chunk in chunks(problems, 100_000)
        for key, it in link_store.holders(database, chunk, MAX_HOLDERS).items()
    }
    found = (BrokenLink(*problems[key], each.first, each.total) for key, each in holders.items())
    return sorted(found, key=lambda link: (-link.page_count, link.url))


def as_table(broken: Iterable[BrokenLink]) -> Iterator[tuple[str, str, str]]:
    """A header, and one row for each page that holds a link."""
    yield "broken_url", "problem", "page"
    yield from ((link.url, link.problem, page) for link in broken for page in link.pages)
