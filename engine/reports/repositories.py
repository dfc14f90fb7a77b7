"""Each OAI-PMH repository, with what it says of itself and how its harvest stands."""

from datetime import datetime

import sqlalchemy as sql
from msgspec import Struct

from engine.frontier import hosts, repositories
from engine.frontier.database import Database
from engine.frontier.tables import harvests, parts, urls
from engine.outcomes import Disposition, Outcome
from engine.reports.why import moment
from engine.sources import probing
from pipelines.extractors.oai import Identity


class Repository(Struct, frozen=True, kw_only=True):
    url: str
    identify: Identity
    records: int
    harvested_at: datetime | None  # When a harvest last saw everything.
    state: str


def harvested(database: Database, site: str | None = None) -> list[Repository]:
    live = sql.select(sql.func.count()).where(parts.c.source_id == urls.c.id, parts.c.part.is_not(None))
    query = sql.select(urls.c.url, urls.c.outcome, urls.c.detail, harvests.c.progress, live.scalar_subquery())
    query = query.join(harvests, harvests.c.id == urls.c.id).order_by(urls.c.url)
    query = query.where(~urls.c.url.contains(probing.MARK))
    found = []
    for url, outcome, detail, stored, records in database.rows(
        query.where(urls.c.host_id == hosts.host_id(site)) if site else query
    ):
        progress = repositories.decode(stored)
        state = "being harvested" if progress.run else "up to date"
        if progress.identity:
            repository = Repository(
                url=url,
                identify=progress.identity,
                records=records,
                harvested_at=moment(progress.completed_at) if progress.completed_at else None,
                state=state if outcome == Outcome.LISTING else str(Disposition(Outcome(outcome), detail)),
            )
            found.append(repository)
    return found
