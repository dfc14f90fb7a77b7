"""A crawl that will end reserves its sites' hosts, and continuous crawls leave them to it for as long as it lives.

So a crawl that is run beside `serve` fetches with its own settings, and its counts are whole.
"""

import msgspec
import sqlalchemy as sql

from engine.frontier import hosts as leases
from engine.frontier import runs
from engine.frontier.database import Database
from engine.frontier.hosts import Focus
from engine.frontier.tables import facts, hosts

_PREFIX = "reserved by run "
_RESERVATIONS = facts.c.name.startswith(_PREFIX)


def reserve(database: Database, run: runs.Run, focus: Focus) -> None:
    living = [f"{_PREFIX}{other.id}" for other in runs.living(database)]
    roots = msgspec.json.encode(None if focus is None else sorted(focus)).decode()
    with database.write() as connection:
        # A run that has only just begun is not among the living yet, and has a higher id.
        names = connection.scalars(sql.select(facts.c.name).where(_RESERVATIONS, facts.c.name.not_in(living)))
        ended = [name for name in names if int(name.removeprefix(_PREFIX)) < run.id]
        connection.execute(facts.delete().where(facts.c.name.in_(ended)))
        database.set_fact(connection, f"{_PREFIX}{run.id}", roots)


def reserved(database: Database) -> Focus:
    """An empty tuple if nothing is."""
    found = _by_run(database).values()
    return None if None in found else tuple(root for roots in found for root in roots or ())


def is_awaited(database: Database, run: runs.Run, focus: Focus) -> bool:
    """Whether a continuous crawl still holds one of these hosts."""
    reserving = _by_run(database)
    others = [other.id for other in runs.living(database, besides=run) if other.id not in reserving]
    held = sql.select(hosts.c.id).where(hosts.c.run_id.in_(others), leases.within(focus)).limit(1)
    return bool(others and database.rows(held))


def _by_run(database: Database) -> dict[int, list[str] | None]:
    names = {f"{_PREFIX}{run.id}": run.id for run in runs.living(database)}
    rows = database.rows(sql.select(facts.c.name, facts.c.value).where(facts.c.name.in_(names)))
    return {names[name]: msgspec.json.decode(value) for name, value in rows}
