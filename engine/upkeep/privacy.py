"""Hides pages as soon as their site is no longer published. The next visit would, but it may fail for months."""

from collections.abc import Callable
from dataclasses import replace

import msgspec
import sqlalchemy as sql

from engine import urls as url_identity
from engine.frontier import copies, hosts, seeds
from engine.frontier.database import chunks
from engine.frontier.tables import pages, proposals, urls
from engine.index import bulk, reading
from engine.model import Record
from engine.policy.scope import Scope
from engine.upkeep.stores import UPKEEP, Stores

_APPLIED = "privacy applied"
_BATCH = 100


def hide_unpublished(stores: Stores, scope: Scope, is_private: Callable[[str], bool]) -> None:
    database = stores.database
    closed = {url_identity.authority(seed.url) for seed in scope.seeds if seed.needs_login and not seed.publish}
    if not closed or database.fact(_APPLIED) == (version := seeds.scope_version(database) or ""):
        return
    shown = sql.select(pages.c.id, urls.c.url).join(urls, urls.c.id == pages.c.id)
    shown = shown.where(pages.c.host_id.in_(map(hosts.host_id, closed)), ~pages.c.private)
    with database.exclusive(UPKEEP):
        for rows in database.scan(shown):
            for batch in chunks(((url, key) for key, url in rows if is_private(url)), _BATCH):
                _hide(stores, dict(batch))
        reading.refresh(stores.cluster, stores.cluster.index)
        with database.write() as connection:
            database.set_fact(connection, _APPLIED, version)


def _hide(stores: Stores, ids: dict[str, int]) -> None:
    records = reading.records(stores.cluster, ids).values()
    stores.writer.write([bulk.put(stores.cluster.index, replace(record, private=True)) for record in records])
    keys = list(ids.values())
    waiting = sql.select(proposals.c.id, proposals.c.record).where(proposals.c.record.is_not(None))
    with stores.database.write() as connection:
        for key, packed in connection.execute(waiting.where(proposals.c.id.in_(keys))).all():
            hidden = msgspec.msgpack.encode(replace(msgspec.msgpack.decode(packed, type=Record), private=True))
            connection.execute(proposals.update().where(proposals.c.id == key).values(record=hidden))
        # The digest covers `private`, so the next reading must count as a change.
        connection.execute(pages.update().where(pages.c.id.in_(keys)).values(private=True, digest=0))
        copies.mark_stale(connection)
