"""Pages' vectors in a FAISS graph (HNSW), to find the nearest without comparing them all."""

import threading
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import faiss
import msgspec
import numpy as np

from engine.meaning.vectors import Vectors, unit

_LINKS = 16
_LEAST_EFFORT = 128
_LARGEST_PART = 0.6  # Of a vector of length 1. A byte spans from minus this to this.


class Entry(NamedTuple):
    digest: str
    first_row: int
    rows: int


class Saved(msgspec.Struct):
    entries: dict[str, Entry]
    graph: memoryview


class Neighbours:
    """Safe to share between threads. The graph cannot forget, so the rows of a dropped page only lose their owner."""

    def __init__(self, dimensions: int, saved: Saved | None = None) -> None:
        self._lock = threading.Lock()
        self._entries = saved.entries if saved else {}
        self._graph = faiss.deserialize_index(np.frombuffer(saved.graph, np.uint8)) if saved else _empty(dimensions)
        self._owners: list[str | None] = [None] * self._graph.ntotal
        for page, entry in self._entries.items():
            self._own(entry, page)

    def __len__(self) -> int:
        return len(self._entries)

    def pages(self) -> set[str]:
        with self._lock:
            return set(self._entries)

    def has(self, page: str, digest: str) -> bool:
        return (entry := self._entries.get(page)) is not None and entry.digest == digest

    def is_littered(self) -> bool:
        with self._lock:
            return self._owners.count(None) > len(self._owners) // 3

    def put(self, page: str, digest: str, vectors: Vectors) -> None:
        self.drop([page])
        with self._lock:
            faiss.omp_set_num_threads(1)  # Waking other threads would cost more than these few rows do.
            self._entries[page] = Entry(digest, self._graph.ntotal, len(vectors))
            self._graph.add(unit(vectors))
            self._owners += [page] * len(vectors)

    def drop(self, pages: Iterable[str]) -> None:
        with self._lock:
            for page in pages:
                if entry := self._entries.pop(page, None):
                    self._own(entry, None)

    def nearest(self, vector: np.ndarray, rows: int, floor: float) -> list[str]:
        """The owners of the nearest rows, of those whose cosine reaches the floor."""
        effort = faiss.SearchParametersHNSW()
        effort.efSearch = max(rows, _LEAST_EFFORT)
        with self._lock:
            faiss.omp_set_num_threads(1)
            (cosines,), (found,) = self._graph.search(vector[None], rows, params=effort)
            owners = [self._owners[row] for row in found[(found >= 0) & (cosines >= floor)]]
        return [page for page in dict.fromkeys(owners) if page]

    def vectors(self, pages: Iterable[str]) -> Mapping[str, np.ndarray]:
        """Rows of length 1, for those of the pages that have any."""
        with self._lock:
            faiss.omp_set_num_threads(1)
            entries = ((page, self._entries.get(page)) for page in pages)
            return {page: self._graph.reconstruct_n(entry.first_row, entry.rows) for page, entry in entries if entry}

    def saved(self) -> Saved:
        with self._lock:
            return Saved(dict(self._entries), faiss.serialize_index(self._graph).data)

    def _own(self, entry: Entry, page: str | None) -> None:
        self._owners[entry.first_row : entry.first_row + entry.rows] = [page] * entry.rows


def _empty(dimensions: int) -> faiss.Index:
    graph = faiss.index_factory(dimensions, f"HNSW{_LINKS},SQ8", faiss.METRIC_INNER_PRODUCT)
    graph.train(np.outer([-_LARGEST_PART, _LARGEST_PART], np.ones(dimensions)).astype(np.float32))
    return graph
