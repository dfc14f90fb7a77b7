"""Looks into the crawl state without paying for a process, and moves its clock."""

from contextlib import contextmanager

import sqlalchemy as sql

from engine import config
from engine.frontier import tables
from engine.frontier.database import Database
from engine.frontier.hosts import due_ranges


def outcomes(site=None):
    database = Database(config.load())
    rows = database.rows(sql.select(tables.urls.c.url, tables.urls.c.outcome))
    database.close()
    return {url.removeprefix(site.origin if site else ""): outcome for url, outcome in rows}


def lose_state():
    database = Database(config.load())
    database.execute(*(table.delete() for table in tables.metadata.sorted_tables))
    database.close()


def let_days_pass(days):
    """Moves every stored time into the past."""
    database = Database(config.load())
    times = {
        tables.urls: ("due_at", "visited_at", "failing_since", "added_at", "intact_at", "removed_at"),
        tables.hosts: ("due_at", "next_allowed_at", "accepted_at"),
        tables.pages: ("expires_at",),
        tables.proposals: ("since", "seen_at"),
        tables.robots: ("fetched_at",),
    }
    columns = (table.c[name] for table, names in times.items() for name in names)
    database.execute(*(it.table.update().where(it > 1e9).values({it: it - days * 86400}) for it in columns))
    database.close()


def is_at_rest():
    """Whether a continuous crawl has nothing to fetch and nothing to review."""
    database = Database(config.load())
    hosts, proposals = tables.hosts.c, tables.proposals.c
    busy = sql.select(hosts.id).where(hosts.run_id.is_not(None) | sql.or_(*due_ranges(database.now())))
    found = database.rows(busy.union_all(sql.select(proposals.id).where(~proposals.held)))
    database.close()
    return not found


def copy_of_state():
    database = Database(config.load())
    rows = {
        table: [row._asdict() for row in database.rows(sql.select(table))] for table in tables.metadata.sorted_tables
    }
    database.close()
    return rows


def restore_state(copy):
    lose_state()
    database = Database(config.load())
    database.execute(*(table.insert().values(row) for table, rows in copy.items() for row in rows))
    database.close()


@contextmanager
def writes_blocked():
    database = Database(config.load())
    with database.write() as connection:
        connection.execute(tables.runs.update().values(kind=tables.runs.c.kind))
        yield
    database.close()
