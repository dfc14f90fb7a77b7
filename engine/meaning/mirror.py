"""This machine's copy of the cluster's vectors. Its file is only a cache: what it lacks is read from the cluster."""

import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
from xxhash import xxh3_64_digest

from engine.index import reading, schema
from engine.index.cluster import Cluster, Json
from engine.meaning import store
from engine.meaning.encoder import Encoder
from engine.meaning.neighbours import Neighbours, Saved
from engine.meaning.vectors import unpacked

_UNSAVED_SHARE = 0.02  # The file is written again once this share of the pages has changed.
_CHECKSUM_BYTES = 8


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
            if self.neighbours.is_littered():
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
