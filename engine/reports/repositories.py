"""Each OAI-PMH repository, with what it says of itself and how its harvest stands."""

from datetime import datetime

from msgspec import Struct

from engine.frontier import lookups
from engine.frontier.database import Database
from engine.outcomes import Outcome
from engine.reports.url_report import moment
from engine.sources import harvest, probing
from pipelines.extractors.oai import Identity


class Repository(Struct, frozen=True, kw_only=True):
    url: str
    identify: Identity
    records: int
    harvested_at: datetime | None  # When a harvest last saw everything.
    state: str


def harvested(database: Database, site: str | None = None) -> list[Repository]:
    found = []
    for url, result, stored, records in lookups.harvest_tallies(database, site, unless=probing.MARK):
        progress = harvest.decode_progress(stored)
        state = "being harvested" if progress.run else "up to date"
        if progress.identity:
            repository = Repository(
                url=url,
                identify=progress.identity,
                records=records,
                harvested_at=moment(progress.completed_at) if progress.completed_at else None,
                state=state if result.outcome is Outcome.LISTING else str(result),
            )
            found.append(repository)
    return found
