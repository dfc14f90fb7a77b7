"""The pass that looks at all pages together. It runs after any change, once, however many crawlers there are."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import sqlalchemy as sql

from engine.dedup import folding, prints
from engine.frontier import hosts
from engine.frontier.copies import FOLDED, LINK_PASS, STANDING
from engine.frontier.database import chunks
from engine.frontier.tables import facts, pages, urls
from engine.index import bulk, reading
from engine.index.documents import linked_alias
from engine.links import link_pass
from engine.links.graph import Graph
from engine.model import Record
from engine.stores import MAINTENANCE, Stores, overlapped
from pipelines.extractors.profile import SETTLED_AFTER, SiteProfile
from pipelines.extractors.record import refine

RERANKED = "rewritten by the link pass"
_EARLY = pages.c.learnt_from.is_not(None) & STANDING


def is_needed(stores: Stores) -> bool:
    return stores.database.fact(LINK_PASS) != "current"


def settle(stores: Stores) -> Counter[str]:
    database, cluster = stores.database, stores.cluster
    with database.exclusive(MAINTENANCE):
        if not is_needed(stores):
            return Counter()
        with database.write() as connection:
            database.set_fact(connection, LINK_PASS, "running")
        refine_early_pages(stores)
        graph = Graph(database)
        counts = Counter({FOLDED: folding.fold(stores, graph)})
        # One deletion in a segment makes its norms sparse, and the node then takes twice as long to write it.
        reading.refresh(cluster, cluster.index)
        counts[RERANKED] = link_pass.run(stores, graph)
        reading.refresh(cluster, f"{cluster.index},{linked_alias(cluster.index)}")
        running = (facts.c.name == LINK_PASS) & (facts.c.value == "running")
        database.execute(facts.update().where(running).values(value="current"))
    return +counts


def refine_early_pages(stores: Stores) -> int:
    return sum(overlapped(stores, _batches(stores)))


def _batches(stores: Stores) -> Iterator[Callable[[], int]]:
    database = stores.database
    for (host,) in database.rows(sql.select(pages.c.host_id).where(_EARLY).distinct()):
        if stored := hosts.load_profile(database, host):
            profile = SiteProfile.load(stored)
            query = sql.select(pages.c.id, urls.c.url).join(urls, urls.c.id == pages.c.id)
            early = database.rows(query.where(_EARLY, pages.c.host_id == host, pages.c.learnt_from < profile.pages))
            for chunk in chunks(early, 100):
                yield partial(_refine, stores, {url: key for key, url in chunk}, profile)


def _refine(stores: Stores, ids: dict[str, int], profile: SiteProfile) -> int:
    return sum(_rewrite(stores, ids, profile, stored) for stored in reading.record_batches(stores.cluster, ids))


def _rewrite(stores: Stores, ids: dict[str, int], profile: SiteProfile, stored: dict[str, Record]) -> int:
    refined = [refine(record, profile) for record in stored.values()]
    stores.writer.write([bulk.put(stores.cluster.index, new) for new in refined if new != stored[new.url]])
    learnt_from = profile.pages if profile.pages < SETTLED_AFTER else None
    stores.database.execute(
        *(
            pages.update()
            .where(pages.c.id == ids[record.url], pages.c.version == record.version)
            .values(**prints.of(record)._asdict(), learnt_from=learnt_from)
            for record in refined
        )
    )
    return len(refined)
