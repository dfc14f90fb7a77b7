"""The text of the links to each URL. It is sorted on disk, so memory does not grow with the web."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, compress, groupby, islice
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from engine.frontier import links
from engine.model import LinkKind
from engine.upkeep.graph import Graph

MAX_TEXTS = 1000
_MAX_IN_MEMORY = 200_000


def by_target(graph: Graph, ignored: NDArray[np.bool_]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each linked URL's place, in order, with its texts, the most used first. `ignored` pages have no say."""
    with closing(sqlite3.connect("")) as spill:
        spill.execute("CREATE TABLE uses (target INTEGER, text TEXT, count INTEGER)")
        for counts in _counted(graph, ignored):
            spill.executemany("INSERT INTO uses VALUES (?, ?, ?)", ((*use, count) for use, count in counts.items()))
        rows = spill.execute("SELECT target, text, sum(count) AS n FROM uses GROUP BY 1, 2 ORDER BY 1, n DESC, 2")
        for target, uses in groupby(rows, itemgetter(0)):
            texts = ([text] * _repeats(count) for _, text, count in uses if text)
            yield target, tuple(chain.from_iterable(islice(texts, MAX_TEXTS)))


def _counted(graph: Graph, ignored: NDArray[np.bool_]) -> Iterator[Counter[tuple[int, str]]]:
    counts: Counter[tuple[int, str]] = Counter()
    for rows, sources, targets, kinds in graph.links(texts=True):
        wanted = (graph.indexed | graph.linked_only)[targets] & (sources != targets) & ~ignored[sources]
        # What a page behind a login calls a public one must not become searchable by everyone.
        wanted &= (
            (kinds != LinkKind.NOFOLLOW) & (kinds != LinkKind.FEED) & (graph.private[targets] | ~graph.private[sources])
        )
        texts = compress(chain.from_iterable(map(links.texts, rows)), wanted.tolist())
        counts.update(zip(targets[wanted].tolist(), texts, strict=True))
        if len(counts) > _MAX_IN_MEMORY:
            yield counts
            counts = Counter()
    yield counts


def _repeats(count: int) -> int:
    """A text that many pages use weighs more, in steps so coarse that one more link seldom means a write."""
    return 1 + (count >= 4) + (count >= 16)
