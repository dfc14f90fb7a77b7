"""The link graph in arrays: a URL is its place among the sorted ids, so a link costs four bytes."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sqlalchemy as sql
from numpy.typing import ArrayLike, NDArray

from engine.frontier.database import Database, Row
from engine.frontier.tables import outlinks, pages, urls
from engine.model import LinkKind
from engine.policy.admission import MAX_REDIRECTS
from engine.policy.outcomes import LINKED_ONLY

Places = NDArray[np.int32]


class Links(NamedTuple):
    """The stored links of some pages, side by side."""

    rows: Sequence[Row]
    sources: Places
    targets: Places
    kinds: NDArray[np.uint8]


class Graph:
    """Place 0 stands for every URL that was found after the graph was read."""

    def __init__(self, database: Database) -> None:
        self._database = database
        query = sql.select(
            urls.c.id,
            sql.func.coalesce(pages.c.merged_into, sql.case((pages.c.id.is_(None), urls.c.target_id)), urls.c.id),
            sql.case((pages.c.id.is_(None), 0), (pages.c.merged_into.is_(None), 1), else_=2),
            sql.case((pages.c.private, 1), else_=0),
            sql.case((pages.c.id.is_(None) & urls.c.outcome.in_(LINKED_ONLY), 1), else_=0),
        ).outerjoin(pages, pages.c.id == urls.c.id)
        batches = (np.array(list(map(tuple, batch)), np.int64) for batch in database.scan(query, 20_000))
        ids, leads_to, copy, private, linked_only = np.concatenate([np.array([(-1, -1, 0, 0, 0)]), *batches]).T
        self.ids = ids.copy()
        self.indexed: NDArray[np.bool_] = copy == 1
        self.folded: NDArray[np.bool_] = copy == 2
        self.private: NDArray[np.bool_] = private == 1
        self.linked_only: NDArray[np.bool_] = linked_only == 1
        # Where a link to each URL ends up, past redirects and duplicates.
        self.home = self.places(leads_to)
        self._shorten()

    def places(self, ids: ArrayLike) -> Places:
        found = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        return np.where(self.ids[found] == ids, found, 0).astype(np.int32)

    def fold(self, copies: dict[int, int]) -> None:
        places = self.places(list(copies))
        self.home[places] = self.places(list(copies.values()))
        self.indexed[places], self.folded[places] = False, True
        self._shorten()

    def unfold(self, ids: Sequence[int]) -> None:
        places = self.places(ids)
        self.home[places] = places
        self.indexed[places], self.folded[places] = True, False

    @cached_property
    def inlinks(self) -> NDArray[np.int32]:
        """Links to each very URL, from duplicates too, so that the count does not depend on what was folded first."""
        counts = np.zeros(len(self.ids), np.int32)
        for batch in self._database.scan(sql.select(outlinks.c.id, outlinks.c.targets), 500):
            np.add.at(counts, self.places(np.frombuffer(b"".join(row.targets for row in batch), "<i8")), 1)
        return counts

    def links(self, *, texts: bool = False) -> Iterator[Links]:
        columns = [outlinks.c.id, outlinks.c.targets, outlinks.c.kinds, *([outlinks.c.texts] if texts else [])]
        for batch in self._database.scan(sql.select(*columns), 500):
            places = self.places([row.id for row in batch])
            # A duplicate's links would vote twice.
            kept = (places != 0) & ~self.folded[places]
            rows = [row for row, keep in zip(batch, kept, strict=True) if keep]
            yield Links(
                rows,
                np.repeat(places[kept], np.array([len(row.kinds) for row in rows], np.int64)),
                self.home[self.places(np.frombuffer(b"".join(row.targets for row in rows), "<i8"))],
                np.frombuffer(b"".join(row.kinds for row in rows), np.uint8),
            )

    def votes(self) -> Iterator[tuple[Places, Places]]:
        """Followed links between different pages, each pair once, ordered by source."""
        for _, sources, targets, kinds in self.links():
            counted = (kinds == LinkKind.FOLLOW) & self.indexed[targets] & (sources != targets)
            pairs = np.unique(sources[counted].astype(np.int64) << 32 | targets[counted])
            yield (pairs >> 32).astype(np.int32), pairs.astype(np.int32)

    def _shorten(self) -> None:
        for _ in range(MAX_REDIRECTS.bit_length() + 1):
            self.home = self.home[self.home]
