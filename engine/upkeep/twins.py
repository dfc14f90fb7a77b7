"""The crawl folds equal bytes into whichever URL came first. Where a later one is better, it gets a document too.

Folding then keeps the better of the two, so the outcome does not depend on the order of the crawl.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import sqlalchemy as sql

from engine import urls as url_identity
from engine.frontier import links
from engine.frontier.copies import STANDING
from engine.frontier.database import Database, chunks
from engine.frontier.tables import outlinks, pages, proposals, urls
from engine.frontier.visits import Signals
from engine.index import bulk, reading
from engine.model import LinkKind, Record
from engine.policy.duplicates import Candidate
from engine.upkeep import prints
from engine.upkeep.graph import Graph
from engine.upkeep.overlap import overlapped
from engine.upkeep.stores import Stores

_BATCH = 50

Ranking = Callable[[list[Candidate]], list[Candidate]]


def delete_strays(stores: Stores, since: int) -> None:
    """A crawler that died before its commit may have written a document for what the next found to be a copy."""
    cluster = stores.cluster
    query = sql.select(pages.c.id, urls.c.url, pages.c.version).join(urls, urls.c.id == pages.c.id)
    for batch in stores.database.scan(query.where(pages.c.merged_into.is_not(None), pages.c.version > since)):
        versions = {url_identity.document_id(row.url): row.version for row in batch}
        strays = [found["_id"] for found in reading.documents(cluster, cluster.index, list(versions), fields=False)]
        stores.writer.write([bulk.delete_id(cluster.index, stray, versions[stray]) for stray in strays])


def raise_the_best(stores: Stores, graph: Graph, ranked: Ranking, since: int) -> int:
    """Looks at the duplicates that were fetched after `since`, and returns how many got a document."""
    batches = _outranked(stores.database, ranked, since)
    return sum(overlapped(stores, (partial(_raise, stores, graph, better) for better in batches if better)))


def _outranked(database: Database, ranked: Ranking, since: int) -> Iterator[dict[str, Candidate]]:
    """The URLs of indexed pages, each with its better twin."""
    recent = pages.c.merged_into.is_not(None) & (pages.c.version > since)
    candidates = sql.select(pages.c.id, urls.c.url, pages.c.version, pages.c.private, pages.c.canonical_id)
    candidates = candidates.add_columns(pages.c.merged_into, urls.c.body_hash).join(urls, urls.c.id == pages.c.id)
    candidates = candidates.where(urls.c.supplied == 0, pages.c.id.not_in(sql.select(proposals.c.id)))
    for homes in database.scan(sql.select(pages.c.merged_into).where(recent).distinct(), _BATCH):
        ids = [key for (key,) in homes]
        twins = defaultdict(list)
        for row in database.rows(candidates.where(recent, pages.c.merged_into.in_(ids))):
            twins[row.merged_into, row.body_hash].append(Candidate(*row[:5]))
        better = {}
        for row in database.rows(candidates.where(STANDING, pages.c.id.in_(ids), urls.c.body_hash.is_not(None))):
            best = ranked([Candidate(*row[:5]), *twins[row.id, row.body_hash]])[0]
            if best.id != row.id:
                better[row.url] = best
        yield better


def _raise(stores: Stores, graph: Graph, better: dict[str, Candidate]) -> int:
    return sum(_copy(stores, graph, better, originals) for originals in reading.record_batches(stores.cluster, better))


def _copy(stores: Stores, graph: Graph, better: dict[str, Candidate], originals: dict[str, Record]) -> int:
    database = stores.database
    records = {better[url]: record_at(database, *better[url][:3], original) for url, original in originals.items()}
    answers = stores.writer.write([bulk.put(stores.cluster.index, record) for record in records.values()])
    written = [page for page, answer in zip(records, answers, strict=True) if not any(answer)]
    for chunk in chunks(written):
        database.execute(
            *(
                pages.update()
                .where(pages.c.id == page.id, pages.c.version == page.version)
                .values(merged_into=None, **prints.of(records[page])._asdict())
                for page in chunk
            )
        )
        graph.unfold([page.id for page in chunk])
    return len(written)


def record_at(database: Database, key: int, url: str, version: int, original: Record) -> Record:
    """The record that reading the page at its own address would have given."""
    stored = database.rows(sql.select(outlinks).where(outlinks.c.id == key))
    pairs = (pair for row in stored for pair in zip(links.targets(row), row.kinds, strict=True))
    targets = dict.fromkeys(target for target, kind in pairs if kind <= LinkKind.NOFOLLOW)
    addresses = links.addresses(database, targets)
    return replace(
        Signals().onto(original),
        url=url,
        host=url_identity.host(url),
        scheme=url_identity.scheme(url),
        links=tuple(addresses[target] for target in targets if target in addresses),
        fetched_at=datetime.fromtimestamp(version / 1000, UTC),
        restored_at=None,
    )
