"""This machine's copy of the cluster's vectors, in a FAISS graph (HNSW). Its file is only a cache."""

import tempfile
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import faiss
import msgspec
import numpy as np
from xxhash import xxh3_64_digest

from engine.index import reading, schema
from engine.index.cluster import Cluster, Json
from engine.semantic import store
from engine.semantic.encoder import Encoder
from engine.semantic.vectors import Vectors, unit, unpacked

_LINKS = 16
_LEAST_EFFORT = 128
_LARGEST_PART = 0.6  # Of a vector of length 1. A byte spans from minus this to this.
_UNSAVED_SHARE = 0.02  # The file is written again once this share of the pages has changed.
_CHECKSUM_BYTES = 8


class RowRange(NamedTuple):
    digest: str
    first_row: int
    rows: int


class Saved(msgspec.Struct):
    entries: dict[str, RowRange]
    graph: memoryview


class Neighbours:
    """Safe to share between threads. HNSW cannot delete, so the rows of a dropped page are only marked unowned."""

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

    def needs_compacting(self) -> bool:
        with self._lock:
            return self._owners.count(None) > len(self._owners) // 3

    def put(self, page: str, digest: str, vectors: Vectors) -> None:
        self.drop([page])
        with self._lock:
            faiss.omp_set_num_threads(1)  # Waking other threads would cost more than these few rows do.
            self._entries[page] = RowRange(digest, self._graph.ntotal, len(vectors))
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

    def _own(self, entry: RowRange, page: str | None) -> None:
        self._owners[entry.first_row : entry.first_row + entry.rows] = [page] * entry.rows


def _empty(dimensions: int) -> faiss.Index:
    graph = faiss.index_factory(dimensions, f"HNSW{_LINKS},SQ8", faiss.METRIC_INNER_PRODUCT)
    graph.train(np.outer([-_LARGEST_PART, _LARGEST_PART], np.ones(dimensions)).astype(np.float32))
    return graph


class _File(msgspec.Struct):
    origin: str
    read_up_to: int
    neighbours: Saved


class Mirror:
    """One thread at a time may update it. Any may read `neighbours` meanwhile."""

    def __init__(self, cluster: Cluster, encoder: Encoder, home: Path) -> None:
        self.neighbours = Neighbours(encoder.dimensions)
        self._cluster, self._encoder = cluster, encoder
        self._alias = store.alias(cluster)
        self._path = home / "vectors" / f"{cluster.index}.cache"
        self._usable = {"term": {"space": encoder.space}}
        self._origin, self._read_up_to, self._unsaved = "", -1, 0

    def update(self) -> None:
        index = schema.behind(self._cluster, self._alias)
        origin = f"{index.uuid} {self._encoder.space}" if index else ""
        if origin != self._origin:
            self.neighbours, self._read_up_to = self._restored(origin)
            self._origin = origin
        if not index:
            return
        aggregations = {"last": {"max": {"field": "_seq_no"}}, "usable": {"filter": self._usable}}
        state = self._cluster.request("POST", f"/{self._alias}/_search", {"size": 0, "aggs": aggregations})
        last, usable = state["aggregations"]["last"]["value"], state["aggregations"]["usable"]["doc_count"]
        if last is not None and last > self._read_up_to:
            self._read_up_to = self._read(self.neighbours, self._read_up_to)
        if len(self.neighbours) > usable:
            self._drop_deleted()
        if self._unsaved > _UNSAVED_SHARE * len(self.neighbours):
            if self.neighbours.needs_compacting():
                fresh = Neighbours(self._encoder.dimensions)
                self._read_up_to, self.neighbours = self._read(fresh, -1), fresh
            self._save()

    def _read(self, neighbours: Neighbours, after: int) -> int:
        """Returns the last sequence number that it read."""
        newer = {"range": {"_seq_no": {"gt": after}}}
        largest = store.largest(self._encoder.dimensions)
        for hits in reading.scan(
            self._cluster, self._alias, True, largest=largest, query=newer, seq_no_primary_term=True
        ):
            for hit in hits:
                self._take(neighbours, hit["_id"], hit["_source"])
            self._unsaved += len(hits)
            after = max(after, *(hit["_seq_no"] for hit in hits))
        return after

    def _take(self, neighbours: Neighbours, page: str, source: Json) -> None:
        if source.get("space") != self._encoder.space or "vectors" not in source:
            neighbours.drop([page])
        elif not neighbours.has(page, source["text_digest"]):
            neighbours.put(page, source["text_digest"], unpacked(source["vectors"], self._encoder.dimensions))

    def _drop_deleted(self) -> None:
        gone = self.neighbours.pages()
        for hits in reading.scan(self._cluster, self._alias, False, query=self._usable):
            gone.difference_update(hit["_id"] for hit in hits)
        self.neighbours.drop(gone)
        self._unsaved += len(gone)

    def _restored(self, origin: str) -> tuple[Neighbours, int]:
        with suppress(OSError, msgspec.DecodeError, RuntimeError):
            data = memoryview(self._path.read_bytes())
            if data[:_CHECKSUM_BYTES] == xxh3_64_digest(data[_CHECKSUM_BYTES:]):
                file = msgspec.msgpack.decode(data[_CHECKSUM_BYTES:], type=_File)
                if file.origin == origin:
                    return Neighbours(self._encoder.dimensions, file.neighbours), file.read_up_to
        return Neighbours(self._encoder.dimensions), -1

    def _save(self) -> None:
        data = msgspec.msgpack.encode(_File(self._origin, self._read_up_to, self.neighbours.saved()))
        self._unsaved = 0
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._path.parent) as folder:
                with (draft := Path(folder, "draft")).open("wb") as file:
                    file.writelines([xxh3_64_digest(data), data])
                draft.replace(self._path)
