"""Makes the state agree with the index: what the index has lost is fetched again, and what it alone has is adopted."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sql

from engine import urls as url_identity
from engine.frontier import copies, hosts, queue, runs, seeds
from engine.frontier.database import chunks
from engine.frontier.discovery import Sightings, discovery_for
from engine.frontier.tables import linked, pages, proposals, urls
from engine.index import reading, schema
from engine.index.cluster import Json
from engine.index.documents import linked_alias
from engine.index.migration import upgrade_under_lock
from engine.outcomes import Outcome
from engine.schedule.scope import DiscoveredUrl
from engine.stores import Stores

_INDEX = "index uuid"
_LONGEST_URL = 8000


def reconcile(stores: Stores) -> bool:
    """Returns whether the two had to be compared. The caller holds the UPKEEP lock."""
    cluster, database = stores.cluster, stores.database
    upgrade_under_lock(stores)
    index = schema.ensure(cluster)
    expected = runs.page_count(database)
    reading.refresh(cluster, f"{cluster.index},{linked_alias(cluster.index)}")
    surplus = reading.count(cluster, cluster.index) - expected
    # While a crawl is running, the index is always a little ahead of the state.
    differ = index.uuid != database.fact(_INDEX) or surplus < 0 or (surplus > 0 and not runs.living(database))
    if differ:
        _compare(stores)
    known_linked = database.scalar(sql.select(sql.func.count()).select_from(linked))
    lost_linked = reading.count(cluster, linked_alias(cluster.index)) < known_linked
    with database.write() as connection:
        database.set_fact(connection, _INDEX, index.uuid)
        if lost_linked:
            connection.execute(linked.update().values(digest=0))
            copies.mark_stale(connection)
    return differ


def _compare(stores: Stores) -> None:
    database = stores.database
    # A proposed rewrite is newer than the index's copy, and rightly so.
    version = sql.case((pages.c.id.in_(sql.select(proposals.c.id)), 0), else_=pages.c.version)
    batches = database.scan(sql.select(pages.c.id, version).where(pages.c.merged_into.is_(None)))
    ids, versions = np.concatenate([np.array([(-1, 0)]), *(np.array(batch, np.int64) for batch in batches)]).T.copy()
    present = ids < 0
    reading.refresh(stores.cluster, stores.cluster.index)
    for hits in reading.scan(stores.cluster, stores.cluster.index, ["url", "private"], largest=_LONGEST_URL):
        keys = np.array([url_identity.key(hit["_source"]["url"]) for hit in hits])
        places = np.searchsorted(ids, keys).clip(max=len(ids) - 1)
        known = ids[places] == keys
        present[places[known & (versions[places] <= [hit["_version"] for hit in hits])]] = True
        _adopt(stores, [hit for hit, is_known in zip(hits, known, strict=True) if not is_known])
    if lost := int(np.count_nonzero(~present)):
        stores.say(f"The index lacks {lost:,} pages that were crawled. They will be fetched again.")
    for chunk in chunks(map(int, ids[~present])):
        with database.write() as connection:
            copies.forget(connection, chunk)
            queue.bring_forward(connection, urls.c.id.in_(chunk), 1.0)


def _adopt(stores: Stores, hits: Sequence[Json]) -> None:
    """Those in scope are visited, so a page that has gone is still removed. The others are left alone."""
    if not hits:
        return
    database = stores.database
    sightings = Sightings(
        seeds.load_admission(database, stores.config), (DiscoveredUrl(hit["_source"]["url"]) for hit in hits)
    )
    for row in sightings.rows.values():
        if row["due_at"] is None and row["outcome"] != Outcome.BANNED:
            row.update(outcome=str(Outcome.ORPHAN), detail="no seed covers it")
    rows = [
        {
            "id": url_identity.key(source["url"]),
            "host_id": hosts.host_id(url_identity.authority(source["url"])),
            "version": version,
            "private": source.get("private", False),
            "merged_into": None,
        }
        for source, version in ((hit["_source"], hit["_version"]) for hit in hits)
    ]
    with database.write() as connection:
        discovery_for(database).store(connection, sightings)
        database.upsert(connection, pages, rows)
        queue.bring_forward(connection, urls.c.id.in_(sightings.rows), database.now() - 60, afresh=True)
