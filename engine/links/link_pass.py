"""Gives each document its inbound link text, PageRank and duplicates. Only those whose signals changed are written."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby

import msgspec
import numpy as np
from numpy.typing import NDArray

from engine.dedup.fingerprinting import signed_hash
from engine.frontier import indexed_pages, link_store, lookups, verdicts
from engine.frontier.crawl_results import Signals
from engine.frontier.database import chunks
from engine.index import bulk, reading
from engine.index.stored_form import linked_alias, linked_source
from engine.links import farms
from engine.links.graph import Graph, by_target
from engine.links.pagerank import pagerank, stored_rank
from engine.outcomes import Outcome
from engine.stores import Stores, overlapped
from pipelines import urls as url_identity

_STRIDE = 1500  # URLs looked at together.
_BATCH = 100
_MAX_DUPLICATES = 100
_MAX_FARM_LINKS = 2_000_000

Texts = dict[int, tuple[str, ...]]


def run(stores: Stores, graph: Graph) -> int:
    farmed = _farmed(stores, graph)
    votes = ((sources[~farmed[sources]], targets[~farmed[sources]]) for sources, targets in graph.votes())
    rank = pagerank(votes, graph.indexed)

    def writes() -> Iterator[Callable[[], int]]:
        for places, texts in _strides(graph, by_target(graph, ignored=farmed)):
            changed = _changed_pages(stores, graph, places, texts, rank, farmed)
            yield from (partial(_write_pages, stores, dict(batch)) for batch in chunks(changed.items(), _BATCH))
            yield partial(_write_linked, stores, graph, places, texts)

    return sum(overlapped(stores, writes()))


def _strides(graph: Graph, texts: Iterable[tuple[int, tuple[str, ...]]]) -> Iterator[tuple[range, Texts]]:
    groups = groupby(texts, lambda pair: pair[0] // _STRIDE)
    number, group = next(groups, (-1, iter(())))
    for start in range(0, len(graph.ids), _STRIDE):
        found: Texts = {}
        if number == start // _STRIDE:
            found = dict(group)
            number, group = next(groups, (-1, iter(())))
        yield range(start, min(start + _STRIDE, len(graph.ids))), found


def _changed_pages(
    stores: Stores, graph: Graph, places: range, texts: Texts, rank: NDArray[np.float64], farmed: NDArray[np.bool_]
) -> dict[int, Signals]:
    ids = {int(graph.ids[place]): place for place in places if graph.indexed[place]}
    stored = indexed_pages.load_signals(stores.database, ids)
    merged = indexed_pages.duplicate_urls(stores.database, ids)
    words = indexed_pages.duplicate_words(stores.database, merged)
    changed = {}
    for key, place in ids.items():
        old = stored.get(key, Signals())
        duplicates = tuple(merged.get(key, [])[:_MAX_DUPLICATES])
        page_rank = stored_rank(float(rank[place]), old.rank)
        new = Signals(texts.get(place, ()), page_rank, duplicates, bool(farmed[place]), words.get(key, ""))
        if new[1:] != old[1:] or sorted(new.anchors) != sorted(old.anchors):
            changed[key] = new
    return changed


def _write_pages(stores: Stores, changed: dict[int, Signals]) -> int:
    database = stores.database
    ids = {url: key for key, url in lookups.addresses(database, changed).items()}
    written: dict[int, Signals] = {}
    for records in reading.record_batches(stores.cluster, ids):
        items = [bulk.put(stores.cluster.index, changed[ids[url]].onto(record)) for url, record in records.items()]
        answers = zip(records, stores.writer.write(items), strict=True)
        written |= {ids[url]: changed[ids[url]] for url, answer in answers if not any(answer)}
    indexed_pages.store_signals(database, written)
    return len(written)


def _write_linked(stores: Stores, graph: Graph, places: range, texts: Texts) -> int:
    database, alias = stores.database, linked_alias(stores.cluster.index)
    wanted = {int(graph.ids[place]): texts[place] for place in texts if graph.linked_only[place]}
    first, last = int(graph.ids[places[0]]), int(graph.ids[places[-1]])
    items, kept, dropped = [], {}, []
    for key, url, outcome, stored in link_store.link_only_digests(database, first, last):
        if key in wanted:
            digest = signed_hash(msgspec.msgpack.encode([sorted(wanted[key]), outcome]))
            if digest != stored:
                source = linked_source(url, wanted[key], 1.0, image=outcome == Outcome.IMAGE, private=False)
                items.append(bulk.put_source(alias, url_identity.document_id(url), source))
                kept[key] = digest
        elif stored is not None:
            items.append(bulk.delete(alias, url))
            dropped.append(key)
    if items:
        stores.writer.write(items)
        link_store.store_link_only(database, kept, dropped)
    return 0


def _farmed(stores: Stores, graph: Graph) -> NDArray[np.bool_]:
    words = np.zeros(len(graph.ids), np.int32)
    for batch in indexed_pages.word_counts(stores.database):
        words[graph.places(batch[:, 0])] = batch[:, 1]
    trusted = np.zeros(len(graph.ids), np.bool_)
    trusted[graph.home[graph.places(verdicts.trusted_pages(stores.database))]] = True
    thin_pages: dict[int, set[int]] = defaultdict(set)
    vouched_for, room = np.zeros(len(graph.ids), np.bool_), _MAX_FARM_LINKS
    for sources, targets in graph.votes():
        _, inverse, degrees = np.unique(sources, return_inverse=True, return_counts=True)
        degree = degrees[inverse]
        thin = (degree >= farms.MIN_MEMBERS - 1) & (words[sources] <= farms.OWN_WORDS + farms.WORDS_PER_LINK * degree)
        thin &= ~trusted[sources]
        vouched_for[targets[~thin]] = True
        room -= int(thin.sum())
        for source, target in zip(sources[thin].tolist(), targets[thin].tolist(), strict=True) if room > 0 else ():
            thin_pages[source].add(target)
    farmed = np.zeros(len(graph.ids), np.bool_)
    spam = set(graph.places(verdicts.spam_pages(stores.database)).tolist())
    for group in farms.cliques(thin_pages, (page for page in thin_pages if vouched_for[page])):
        farmed[list(group)] = farms.serves_spam(group, thin_pages, spam) or farms.says_nothing(
            _texts(stores, graph, group)
        )
    verdicts.mark_farms(stores.database, graph.ids[farmed].tolist())
    return farmed


def _texts(stores: Stores, graph: Graph, group: set[int]) -> list[str]:
    sample = lookups.addresses(stores.database, graph.ids[sorted(group)[:_BATCH]].tolist())
    return [f"{it.title}\n{it.body}" for it in reading.records(stores.cluster, sample.values()).values()]
