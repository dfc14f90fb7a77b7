"""Follows stored redirects."""

from collections.abc import Collection, Iterable, Iterator

import sqlalchemy as sql

from engine import urls as url_identity
from engine.frontier.database import Database, Row, chunks
from engine.frontier.tables import pages, urls
from engine.removal.holds import Target
from engine.schedule.scope import MAX_REDIRECTS


def chain(database: Database, key: int) -> list[Row]:
    """The URL's row and that of each hop after it, as far as they are known, and once round any loop."""
    query = sql.select(urls, pages.c.version, pages.c.digest, pages.c.merged_into, pages.c.private).outerjoin(
        pages, pages.c.id == urls.c.id
    )
    hops: dict[int, Row] = {}
    while key and key not in hops and len(hops) <= MAX_REDIRECTS + 1:
        found = database.rows(query.where(urls.c.id == key))
        if not found:
            break
        hops[key] = found[0]
        key = found[0].target_id
    return list(hops.values())


def chains(database: Database, starts: Iterable[str], unless: Collection[str]) -> Iterator[tuple[str, list[Row]]]:
    """The chain of each known URL whose own outcome is none of those. The others cost next to nothing."""
    for chunk in chunks(starts):
        keys = {url_identity.key(url): url for url in chunk}
        query = sql.select(urls.c.id).where(urls.c.id.in_(keys), urls.c.outcome.not_in(unless))
        wanted = {key for (key,) in database.rows(query)}
        yield from ((url, chain(database, key)) for key, url in keys.items() if key in wanted)


def end_of(database: Database, key: int) -> Target | None:
    for last in chain(database, key)[-1:]:
        return Target(last.id, last.url, last.outcome, has_copy=last.version is not None and not last.target_id)
    return None
