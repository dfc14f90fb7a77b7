"""Finds copies of one page and leaves one document for them, under the best URL."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from engine.frontier import seeds
from engine.frontier.copies import STANDING
from engine.frontier.database import chunks
from engine.frontier.tables import pages, signals, urls
from engine.index import bulk, reading
from engine.model import Record
from engine.policy.duplicates import Candidate, is_sane_hint, preference
from engine.upkeep import twins
from engine.upkeep.graph import Graph
from engine.upkeep.stores import Stores
from pipelines.extractors.fingerprints import are_near_duplicates

_FOLDED_UNTIL = "folded until"
_LATE_WRITES_MS = 600_000
_MAX_RIVALS = 8  # Of the pages that share a sketch, each is compared with this many at most.


def fold(stores: Stores, graph: Graph) -> int:
    database = stores.database
    started = round(database.now() * 1000)
    folder = _Folder(stores, graph, since=int(database.fact(_FOLDED_UNTIL) or 0) - _LATE_WRITES_MS)
    twins.delete_strays(stores, folder.since)
    raised = twins.raise_the_best(stores, graph, folder.ranked, folder.since)
    # Exact copies go first, so that the costly comparison sees each text once.
    count = folder.exact(urls.c.body_hash) + folder.exact(pages.c.text_digest) + folder.hinted() + folder.near()
    with database.write() as connection:
        database.set_fact(connection, _FOLDED_UNTIL, str(started))
    return count - raised


class _Folder:
    def __init__(self, stores: Stores, graph: Graph, since: int) -> None:
        self._stores = stores
        self._graph = graph
        self.since = since
        self._starts = seeds.load_scope(stores.database).starts

    def exact(self, mark: sql.Column[int]) -> int:
        query = sql.select(pages.c.id, mark).join(urls, urls.c.id == pages.c.id).where(STANDING, mark.is_not(None))
        pairs = [np.array(list(map(tuple, batch)), np.int64) for batch in self._stores.database.scan(query, 20_000)]
        batches = (list(map(self.ranked, groups)) for groups in self._groups(pairs))
        return sum(self._merge(self._choose(groups, lambda _a, _b: True)) for groups in batches)

    def near(self) -> int:
        query = sql.select(pages.c.id, pages.c.sketch).where(STANDING, pages.c.sketch.is_not(None))
        pairs = [
            np.column_stack([np.repeat([row.id for row in batch], [len(row.sketch) // 8 for row in batch]), keys])
            for batch in self._stores.database.scan(query, 20_000)
            if len(keys := np.frombuffer(b"".join(row.sketch for row in batch), "<i8"))
        ]
        count = 0
        for groups in self._groups(pairs):
            groups = [group for group in groups if any(page.version > self.since for page in group)]
            texts = _Texts(self._stores, groups)
            count += self._merge(self._choose([self.ranked(it, texts.language) for it in groups], texts.are_near))
        return count

    def hinted(self) -> int:
        count = 0
        query = sql.select(pages.c.id, pages.c.canonical_id).where(STANDING, pages.c.canonical_id.is_not(None))
        for batch in self._stores.database.scan(query, 100):
            homes = self._graph.home[self._graph.places([row.canonical_id for row in batch])]
            hints = {row.id: int(self._graph.ids[home]) for row, home in zip(batch, homes, strict=True)}
            hints = {
                key: named for (key, named), home in zip(hints.items(), homes, strict=True) if self._graph.indexed[home]
            }
            known = self._candidates([*hints, *hints.values()] if hints else [])
            pairs = [
                [known[key], known[named]]
                for key, named in hints.items()
                if key != named and {key, named} <= known.keys()
            ]
            pairs = [pair for pair in pairs if max(page.version for page in pair) > self.since]
            texts, merges = _Texts(self._stores, pairs), dict[Candidate, Candidate]()
            for page, named in pairs:
                is_free = named not in merges and page not in merges.values()
                if is_free and page.private == named.private and texts.agree(page, named, is_sane_hint):
                    merges[page] = named
            count += self._merge(merges)
        return count

    def _groups(self, pairs: list[NDArray[np.int64]]) -> Iterator[list[list[Candidate]]]:
        """Batches of the sets of pages that share a mark, as they stand when the batch is made."""
        if not pairs:
            return
        ids, marks = np.concatenate(pairs).T
        order = np.argsort(marks, kind="stable")
        _, starts, sizes = np.unique(marks[order], return_index=True, return_counts=True)
        shared = (
            ids[order[start : start + size]].tolist()
            for start, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True)
        )
        for batch in chunks(shared, 50):
            known = self._candidates([key for group in batch for key in group])
            groups = ([known[key] for key in dict.fromkeys(group) if key in known] for group in batch)
            yield [group for group in groups if len(group) > 1]

    def _candidates(self, ids: Sequence[int]) -> dict[int, Candidate]:
        query = sql.select(pages.c.id, urls.c.url, pages.c.version, pages.c.private, pages.c.canonical_id)
        query = query.join(urls, urls.c.id == pages.c.id).where(STANDING)
        rows = (row for chunk in chunks(ids) for row in self._stores.database.rows(query.where(pages.c.id.in_(chunk))))
        return {row.id: Candidate(*row) for row in rows}

    def _choose(
        self, groups: list[list[Candidate]], same: Callable[[Candidate, Candidate], bool]
    ) -> dict[Candidate, Candidate]:
        """Each group has its best page first."""
        merges: dict[Candidate, Candidate] = {}
        for group in groups:
            kept: list[Candidate] = []
            for page in group:
                if page in merges:
                    continue
                rivals = (rival for rival in kept[-_MAX_RIVALS:] if rival.private == page.private)
                if better := next((rival for rival in rivals if same(page, rival)), None):
                    merges[page] = better
                else:
                    kept.append(page)
        return merges

    def ranked(
        self, group: list[Candidate], language_of: Callable[[Candidate], str | None] = lambda _: None
    ) -> list[Candidate]:
        named = {page.canonical_id for page in group}
        inlinks = self._graph.inlinks[self._graph.places([page.id for page in group])].tolist()
        ranks = {
            page: preference(
                page,
                is_seed=page.url in self._starts,
                is_named=page.id in named,
                inlinks=count,
                language=language_of(page),
            )
            for page, count in zip(group, inlinks, strict=True)
        }
        return sorted(group, key=ranks.__getitem__)

    def _merge(self, merges: dict[Candidate, Candidate]) -> int:
        for page in merges:
            while merges[page] in merges:
                merges[page] = merges[merges[page]]
        stores = self._stores
        answers = stores.writer.write([bulk.delete(stores.cluster.index, page.url, page.version) for page in merges])
        done = [
            {"key": page.id, "kept": kept.id, "seen": page.version}
            for (page, kept), answer in zip(merges.items(), answers, strict=True)
            if not answer.outdated
        ]
        if done:
            key, move = (
                sql.bindparam("key", type_=sql.BigInteger),
                pages.update().values(merged_into=sql.bindparam("kept")),
            )
            with stores.database.write() as connection:
                connection.execute(move.where(pages.c.id == key, pages.c.version == sql.bindparam("seen")), done)
                connection.execute(move.where(pages.c.merged_into == key), done)
                connection.execute(signals.delete().where(signals.c.id == key), done)
            self._graph.fold({row["key"]: row["kept"] for row in done})
        return len(done)


class _Texts:
    """The stored records of some candidates. The first few batches are kept, and the rest are read when compared."""

    _BATCHES_KEPT = 4

    def __init__(self, stores: Stores, groups: list[list[Candidate]]) -> None:
        cluster = stores.cluster
        self._kept: dict[str, Record] = {}
        self._languages: dict[str, str | None] = {}
        addresses = dict.fromkeys(page.url for group in groups for page in group)
        for number, records in enumerate(reading.record_batches(cluster, addresses)):
            self._languages |= {url: record.language for url, record in records.items()}
            if number < self._BATCHES_KEPT:
                self._kept |= records
        self._read = lru_cache(_MAX_RIVALS + 1)(lambda url: reading.records(cluster, [url]).get(url))

    def language(self, page: Candidate) -> str | None:
        return self._languages.get(page.url)

    def are_near(self, page: Candidate, other: Candidate) -> bool:
        return self.agree(page, other, are_near_duplicates)

    def agree(self, page: Candidate, other: Candidate, test: Callable[[Record, Record], bool]) -> bool:
        first, second = (self._kept.get(it.url) or self._read(it.url) for it in (page, other))
        return bool(first and second and test(first, second))
