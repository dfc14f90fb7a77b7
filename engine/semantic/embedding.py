"""Brings the vectors up to date with the pages. All of its state is in the index, so it may be killed at any moment."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from xxhash import xxh3_64_hexdigest

from engine.config import Config
from engine.errors import PardosaError
from engine.index import bulk, reading, schema
from engine.index.bulk import BulkWriter
from engine.index.cluster import Json
from engine.query import analysis
from engine.semantic import store
from engine.semantic.vectors import packed

if TYPE_CHECKING:
    from engine.semantic.encoder import Encoder
_BATCH = 32
_STAMP_BYTES = 100
_MOST_WAITING = 200_000
_TEXT = ("title", "headings", "body")
_OPENING_BYTES = 1200
_PASSAGE_BYTES = 600
_TITLE_BYTES = 200
_SHORTEST_BYTES = 100  # A smaller remnant says nothing by itself.
_READ_BYTES = 400_000
_OUTLINE_HEADINGS = 4


class Embedding:
    def __init__(self, writer: BulkWriter, config: Config, encoder: "Encoder", threads: int) -> None:
        self.embedded = 0
        self.seconds_looking = 0.0  # How long it last took to find what waits.
        self._writer, self._cluster, self._config = writer, writer.cluster, config
        self._encoder, self._threads = encoder, threads
        self._alias = store.alias(self._cluster)
        self._recipe = ""
        self._dealt_with: object = None

    def may_have_work(self) -> bool:
        """A quick look at whether any page was written or deleted since the last whole run began."""
        return self._dealt_with != self._state()

    def run(self, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
        """`progress` hears how many of the pages that are new or were rewritten have been dealt with."""
        cluster, config = self._cluster, self._config
        if (pages := schema.behind(cluster, cluster.index)) is None:
            raise PardosaError(f"there is no index {cluster.index} yet. A crawl creates it")
        store.ensure(cluster)
        self._recipe = _digest(
            pages.uuid, self._encoder.space, config.pardosa_semantic_passages, config.pardosa_semantic_page_prefix
        )
        reading.refresh(cluster, cluster.index)
        state, done, more = self._state(), 0, True
        with ThreadPoolExecutor(self._threads) as pool:
            while more:
                ids, count = self._waiting()
                total, more = done + count, count > len(ids)
                for start in range(0, len(ids), _BATCH):
                    batch = ids[start : start + _BATCH]
                    for found in reading.batches(cluster, cluster.index, batch, _TEXT):
                        self._embed(found, pool)
                    progress(done := done + len(batch), total)
        store.drop_orphans(self._writer)
        self._dealt_with = state

    def _state(self) -> object:
        writes = {"size": 0, "track_total_hits": True, "aggs": {"writes": {"sum": {"field": "_seq_no"}}}}
        reply = self._cluster.request("POST", f"/{self._cluster.index}/_search", writes)
        return reply["hits"]["total"], reply["aggregations"], schema.behind(self._cluster, self._alias)

    def _waiting(self) -> tuple[list[str], int]:
        """Some of the pages that were written since they were last checked, and how many there are in all."""
        ids: list[str] = []
        count, started = 0, time.monotonic()
        for hits in reading.scan(self._cluster, self._cluster.index, False, seq_no_primary_term=True):
            stored = self._stored(hits, ["checked"], _STAMP_BYTES)
            stale = [hit["_id"] for hit in hits if stored.get(hit["_id"], {}).get("checked") != self._stamp(hit)]
            ids += stale[: _MOST_WAITING - len(ids)]
            count += len(stale)
        self.seconds_looking = time.monotonic() - started
        return ids, count

    def _embed(self, pages: list[Json], pool: ThreadPoolExecutor) -> None:
        stored = self._stored(pages, True, store.largest(self._encoder.dimensions))
        sources = list(pool.map(lambda page: self._source(page, stored.get(page["_id"], {})), pages))
        items = [bulk.put_source(self._alias, page["_id"], it) for page, it in zip(pages, sources, strict=True)]
        if refusal := next((answer.refusal for answer in self._writer.write(items) if answer.refusal), None):
            raise PardosaError(f"the index {self._alias} refuses vectors: {refusal}")
        self.embedded += sum(
            source["text_digest"] != stored.get(page["_id"], {}).get("text_digest")
            for page, source in zip(pages, sources, strict=True)
        )

    def _source(self, page: Json, stored: Json) -> Json:
        config, space = self._config, self._encoder.space
        chosen = passages(**page["_source"], most=config.pardosa_semantic_passages)
        texts = [config.pardosa_semantic_page_prefix + text for text in chosen]
        digest = _digest(space, *texts)
        if stored.get("text_digest") != digest:
            stored = {"text_digest": digest}
            stored |= {"space": space, "vectors": packed(self._encoder.encode(texts))} if texts else {}
        return stored | {"model": config.pardosa_semantic_model, "checked": self._stamp(page)}

    def _stored(self, pages: Sequence[Json], fields: reading.Fields, largest: int) -> dict[str, Json]:
        found = reading.batches(self._cluster, self._alias, (page["_id"] for page in pages), fields, largest=largest)
        return {document["_id"]: document["_source"] for batch in found for document in batch}

    def _stamp(self, page: Json) -> str:
        """Identifies one write of the page. Its version cannot, since the link pass rewrites under the same version."""
        return f"{self._recipe}-{page['_primary_term']}-{page['_seq_no']}"


def _digest(*parts: object) -> str:
    return xxh3_64_hexdigest(ascii(parts).encode())


def passages(title: str, headings: Sequence[str], body: str, most: int) -> list[str]:
    """The opening, then the rest. A page too long for that gives its outline and its most varied passages."""
    opening, *rest = list(_cut(body.removeprefix(title), _OPENING_BYTES, _PASSAGE_BYTES)) or [""]
    rest = [text for text in rest if len(text.encode()) >= _SHORTEST_BYTES]
    chosen = [opening]
    if len(rest) >= most > 2 and len(headings) >= _OUTLINE_HEADINGS:
        chosen.append(_outline(headings))
    chosen += _most_varied(rest, most - len(chosen), _vocabulary(opening))
    name = next(_cut(title, _TITLE_BYTES), "")
    return [text for passage in chosen if (text := f"{name}\n{passage}".strip())]


def _cut(text: str, first: int, later: int = 0) -> Iterator[str]:
    """Pieces that end with a sentence if one ends in their last third, or else with a word."""
    data, start, length = " ".join(text[:_READ_BYTES].split()).encode()[:_READ_BYTES], 0, first
    while start < len(data):
        end = start + length
        if end < len(data):
            breaks = (data.rfind(mark, end - length // 3, end) + len(mark) for mark in (b". ", "。".encode(), b" "))
            end = next((place for place in breaks if place > end - length // 3), end)
        yield data[start:end].decode(errors="ignore").strip()
        start, length = end, later or first


def _outline(headings: Sequence[str]) -> str:
    """Headings from the whole length of the page."""
    distinct = list(dict.fromkeys(headings))
    step = 1 + len(". ".join(distinct).encode()) // _PASSAGE_BYTES
    return next(_cut(". ".join(distinct[::step]), _PASSAGE_BYTES), "")


def _most_varied(texts: Sequence[str], count: int, covered: set[str]) -> list[str]:
    """Each in turn is the one with the most words that none before it had."""
    if len(texts) <= count:
        return list(texts)
    left = {text: _vocabulary(text) for text in texts}
    chosen: list[str] = []
    while left and len(chosen) < count:
        chosen.append(max(left, key=lambda text: len(left[text] - covered)))
        covered = covered | left.pop(chosen[-1])
    return chosen


def _vocabulary(text: str) -> set[str]:
    """Words of prose, so that tables of numbers and listings of code do not look varied."""
    if text.isascii():
        return set(re.findall(r"(?<= )[a-z]{4,}(?=[ ,.])", text))
    return {word for word in analysis.split(text.lower()) if word.isalpha() and (len(word) > 3 or not word.isascii())}
