"""A site's first pages are read before its template is known. This gives them the benefit of what was learnt since."""

from collections.abc import Callable, Iterator
from functools import partial

import sqlalchemy as sql

from engine.frontier import hosts
from engine.frontier.copies import STANDING
from engine.frontier.database import chunks
from engine.frontier.tables import pages, urls
from engine.index import bulk, reading
from engine.model import Record
from engine.upkeep import prints
from engine.upkeep.overlap import overlapped
from engine.upkeep.stores import Stores
from pipelines.extractors.profile import SETTLED_AFTER, SiteProfile
from pipelines.extractors.record import refine

_EARLY = pages.c.learnt_from.is_not(None) & STANDING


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
