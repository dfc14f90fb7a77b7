"""What the state knows of the crawl's verdicts: the pages that it has dropped, folded or demoted, and why."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sql

from engine.frontier import indexed_pages
from engine.frontier.database import Database, chunks
from engine.frontier.hosts import host_id
from engine.frontier.tables import hosts, pages, proposals, urls
from engine.outcomes import SAME_NOTICE, VERDICTS
from engine.schedule.scope import Role

DROPPED, FOLDED, DEMOTED = "dropped", "folded", "demoted"
LINK_FARM = "part of a link farm"
_MAX_NOTICES = 100


class Suspect(NamedTuple):
    """A page that reads like a wall, or a duplicate of one."""

    id: int
    host_id: int
    url: str
    text_hash: int
    canonical_id: int | None
    outcome: str


class VerdictTally(NamedTuple):
    host_id: int
    treatment: str
    reason: str
    total: int
    example: str  # A URL.


def suspects(database: Database) -> list[list[Suspect]]:
    """Grouped by host and text."""
    first = pages.alias()
    columns = (pages.c.id, pages.c.host_id, urls.c.url, first.c.soft_404_hash, pages.c.canonical_id, first.c.suspected)
    groups = defaultdict(list)
    for link in (pages.c.id == first.c.id, (pages.c.merged_into == first.c.id) & (pages.c.host_id == first.c.host_id)):
        query = sql.select(*columns).join_from(first, pages, link).join(urls, urls.c.id == pages.c.id)
        query = query.where(first.c.suspected.is_not(None), first.c.merged_into.is_(None), urls.c.depth > 0)
        for row in database.rows(query.where(first.c.id.not_in(sql.select(proposals.c.id)))):
            groups[row.host_id, row.soft_404_hash].append(Suspect(*row))
    return list(groups.values())


def confirm_wall(database: Database, group: list[Suspect]) -> None:
    """The index no longer has these pages. Their host's worker will know the notice when it meets it again."""
    first = group[0]
    host = hosts.c.id == first.host_id
    with database.write() as connection:
        for chunk in chunks(page.id for page in group):
            indexed_pages.forget(connection, chunk)
            connection.execute(
                urls.update().where(urls.c.id.in_(chunk)).values(outcome=first.outcome, detail=SAME_NOTICE)
            )
        known = connection.scalar(sql.select(hosts.c.notices).where(host)) or []
        connection.execute(hosts.update().where(host).values(notices=[*known, first.text_hash][-_MAX_NOTICES:]))


def spam_pages(database: Database) -> list[int]:
    return [key for (key,) in database.rows(sql.select(pages.c.id).where(pages.c.spam.is_not(None)))]


def trusted_pages(database: Database) -> list[int]:
    """The seeds, and the pages that the operator calls honest."""
    query = sql.select(pages.c.id).join(urls, urls.c.id == pages.c.id).where(pages.c.honest | (urls.c.depth == 0))
    return [key for (key,) in database.rows(query)]


def mark_farms(database: Database, ids: Collection[int]) -> None:
    marked = {key for (key,) in database.rows(sql.select(pages.c.id).where(pages.c.link_farm))}
    for changed, value in ((marked.difference(ids), False), (set(ids) - marked, True)):
        for chunk in chunks(changed):
            database.execute(pages.update().where(pages.c.id.in_(chunk)).values(link_farm=value))


def tallies(database: Database, site: str | None) -> list[VerdictTally]:
    original, original_url = pages.alias(), urls.alias()
    with_pages = pages.join(urls, urls.c.id == pages.c.id)
    folded = with_pages.join(original, original.c.id == pages.c.merged_into)
    folded = folded.join(original_url, original_url.c.id == original.c.id)
    likeness = sql.case(
        (urls.c.body_hash == original_url.c.body_hash, "the same bytes"),
        (pages.c.text_digest == original.c.text_digest, "the same text"),
        (pages.c.canonical_id == original.c.id, "it names another as canonical"),
        else_="nearly the same text",
    )
    # A page that a wall hides for now is still in the index.
    dropped = urls.c.outcome.in_(VERDICTS) & pages.c.id.is_(None) & (urls.c.role != Role.GUESS)
    is_indexed = pages.c.merged_into.is_(None)
    questions = (
        (DROPPED, urls.c.outcome, urls.outerjoin(pages, pages.c.id == urls.c.id), dropped),
        (FOLDED, likeness, folded, ~is_indexed),
        (
            DEMOTED,
            sql.func.coalesce(pages.c.spam, LINK_FARM),
            with_pages,
            is_indexed & (pages.c.spam.is_not(None) | pages.c.link_farm),
        ),
    )
    found = []
    for treatment, reason, source, which in questions:
        judged = sql.select(urls.c.host_id, reason.label("reason"), urls.c.url).select_from(source).where(which)
        each = (judged.where(urls.c.host_id == host_id(site)) if site else judged).subquery()
        query = sql.select(each.c.host_id, each.c.reason, sql.func.count(), sql.func.min(each.c.url))
        rows = database.rows(query.group_by(each.c.host_id, each.c.reason))
        found += [VerdictTally(host, treatment, *rest) for host, *rest in rows]
    return found
