"""The stored seeds and bans, which together are the scope."""

import secrets
from collections.abc import Iterable

import msgspec
import sqlalchemy as sql

from engine.config import Config
from engine.frontier.database import Database, chunks
from engine.frontier.tables import bans, seeds
from engine.schedule.scope import Admission, Scope, Seed
from pipelines import urls

_VERSION = "scope version"


def load_scope(database: Database) -> Scope:
    stored = database.rows(sql.select(seeds.c.seed).order_by(seeds.c.id))
    return Scope(
        (msgspec.json.decode(seed, type=Seed) for (seed,) in stored),
        (pattern for (pattern,) in database.rows(sql.select(bans.c.pattern))),
    )


def load_admission(database: Database, config: Config) -> Admission:
    return Admission(load_scope(database), config.depth_limit, config.urllength_limit)


def scope_version(database: Database) -> str | None:
    """Changes with the scope, so that a running crawl can notice."""
    return database.fact(_VERSION)


def store(database: Database, kept: Iterable[Seed] = (), dropped: Iterable[Seed] = ()) -> None:
    rows = [{"id": urls.key(seed.url), "seed": msgspec.json.encode(seed).decode()} for seed in kept]
    with database.write() as connection:
        for chunk in chunks(dropped):
            connection.execute(seeds.delete().where(seeds.c.id.in_([urls.key(seed.url) for seed in chunk])))
        database.upsert(connection, seeds, rows)
        database.set_fact(connection, _VERSION, secrets.token_hex(8))


def set_ban(database: Database, pattern: str, *, banned: bool) -> bool:
    """Returns whether the ban stood before."""
    key = urls.key(pattern.partition("://")[2])  # A ban covers every scheme.
    with database.write() as connection:
        stood = connection.execute(bans.delete().where(bans.c.id == key)).rowcount > 0
        if banned:
            connection.execute(bans.insert().values(id=key, pattern=pattern))
        database.set_fact(connection, _VERSION, secrets.token_hex(8))
    return stood
