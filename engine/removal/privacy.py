"""Hides pages as soon as their site is no longer published. The next visit would, but it may fail for months."""

from collections.abc import Callable, Collection
from dataclasses import replace

from engine import maintenance
from engine.dedup.deduplication import promote
from engine.frontier import hosts, indexed_pages, proposals, seeds
from engine.index import bulk, reading
from engine.schedule.scope import Scope
from engine.stores import MAINTENANCE, Stores
from pipelines import urls

_APPLIED = "privacy applied"
_LONGEST_URL = 8000


def hide_unpublished(stores: Stores, scope: Scope, is_private: Callable[[str], bool], *, afresh: bool = False) -> None:
    """Once for each scope, and `afresh` when the index has gained documents that no crawl wrote."""
    database, cluster = stores.database, stores.cluster
    closed = [seed.url for seed in scope.seeds if seed.needs_login and not seed.publish]
    version = seeds.scope_version(database) or ""
    if not closed or (database.fact(_APPLIED) == version and not afresh):
        return
    with database.exclusive(MAINTENANCE):
        reading.refresh(cluster, cluster.index)
        shown = {
            "filter": {"terms": {"host": sorted(set(map(urls.host, closed)))}},
            "must_not": {"term": {"private": True}},
        }
        hidden = 0
        for hits in reading.scan(cluster, cluster.index, ["url"], largest=_LONGEST_URL, query={"bool": shown}):
            hidden += _hide(stores, [url for hit in hits if is_private(url := hit["_source"]["url"])])
        # Only the state knows the duplicates, and the records that a closed site has supplied under other names.
        for batch in indexed_pages.public_pages(database, {hosts.host_id(urls.authority(url)) for url in closed}):
            hidden += _hide(stores, [url for url, source in batch if is_private(source or url)])
        hidden += len(promote(stores, indexed_pages.duplicates_across_privacy(database)))
        reading.refresh(cluster, cluster.index)
    if hidden or afresh:
        maintenance.post_crawl_pass(
            stores
        )  # Public pages must not name the hidden ones as duplicates, or keep their link text.
    database.store_fact(_APPLIED, version)


def _hide(stores: Stores, addresses: Collection[str]) -> int:
    for records in reading.record_batches(stores.cluster, addresses):
        stores.writer.write([bulk.put(stores.cluster.index, replace(it, private=True)) for it in records.values()])
    if ids := list(map(urls.key, addresses)):
        proposals.make_private(stores.database, ids)
        indexed_pages.make_private(stores.database, ids)
    return len(addresses)
