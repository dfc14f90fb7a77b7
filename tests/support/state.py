"""Looks into the crawl state without paying for a process, and moves its clock."""

import sqlalchemy as sql

from engine import config
from engine.frontier import tables
from engine.frontier.database import Database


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
        tables.urls: ("due_at", "visited_at", "failing_since", "removed_at"),
        tables.hosts: ("due_at", "next_allowed_at"),
        tables.proposals: ("since", "seen_at"),
        tables.robots: ("fetched_at",),
    }
    for table, names in times.items():
        for column in (table.c[name] for name in names):
            database.execute(table.update().where(column > 1e9).values({column: column - days * 86400}))
    database.close()
