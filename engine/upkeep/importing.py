"""Puts exported records into the index. A newer copy of a page stays, and one bad line costs one record."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import sqlalchemy as sql

from engine import urls
from engine.errors import PardosaError
from engine.frontier import copies, seeds
from engine.frontier.tables import pages
from engine.frontier.visits import Signals
from engine.index import bulk, reading, schema
from engine.model import Record
from engine.upkeep import json_lines
from engine.upkeep.overlap import overlapped
from engine.upkeep.stores import UPKEEP, Stores
from es_mappings import definition

IMPORTED, OUTDATED, BANNED, FAULTY = "imported", "older than the index's copy", "kept out by `pardosa remove`", "faulty"
_BATCH = 200
_MAX_SHOWN = 100  # Faults.
_FAULTY_START = 10  # Lines. A file that begins with so many faulty ones is something else.


class _Entry(NamedTuple):
    line: int
    record: Record
    item: bytes


class Import:
    def __init__(self, stores: Stores, name: str) -> None:
        self._stores = stores
        self._name = name
        self.counts: Counter[str] = Counter()

    def run(self, lines: Iterable[tuple[int, str]]) -> None:
        stores, cluster = self._stores, self._stores.cluster
        if schema.ensure(cluster).version != schema.version_of(definition("web")):
            raise PardosaError(f"the index {cluster.index} has another mapping version. Run `pardosa reindex`")
        with stores.database.exclusive(UPKEEP):
            for batch, answers in overlapped(stores, (partial(self._write, batch) for batch in self._batches(lines))):
                self._note(batch, answers)
        reading.refresh(cluster, cluster.index)

    def _batches(self, lines: Iterable[tuple[int, str]]) -> Iterator[list[_Entry]]:
        batch: list[_Entry] = []
        size = 0
        for entry in self._entries(lines):
            batch.append(entry)
            size += len(entry.item)
            if len(batch) == _BATCH or size > bulk.MAX_BYTES:
                yield batch
                batch, size = [], 0
        yield batch

    def _entries(self, lines: Iterable[tuple[int, str]]) -> Iterator[_Entry]:
        scope = seeds.load_scope(self._stores.database)
        try:
            for read, (number, line) in enumerate(lines, start=1):
                try:
                    record = json_lines.parse(line)
                except PardosaError as error:
                    self._fault(f"{self._name}, line {number}: {error}")
                    if read == self.counts[FAULTY] == _FAULTY_START:
                        self._stores.say(f"{self._name} does not hold one record to a line, so the rest was not read.")
                        return
                    continue
                if scope.is_banned(record.url):
                    self.counts[BANNED] += 1
                else:
                    yield _Entry(number, record, bulk.put(self._stores.cluster.index, record))
        except PardosaError as error:  # What was read before it is still good.
            self._fault(str(error))

    def _write(self, batch: list[_Entry]) -> tuple[list[_Entry], list[bulk.Answer]]:
        return batch, self._stores.writer.write([entry.item for entry in batch])

    def _note(self, batch: list[_Entry], answers: list[bulk.Answer]) -> None:
        written = {}
        for entry, answer in zip(batch, answers, strict=True):
            if answer.refusal:
                self._fault(f"{self._name}, line {entry.line}: the index refuses it: {answer.refusal}")
            elif answer.outdated:
                self.counts[OUTDATED] += 1
            else:
                self.counts[IMPORTED] += 1
                written[urls.key(entry.record.url)] = entry.record
        self._tell_state(written)

    def _tell_state(self, written: dict[int, Record]) -> None:
        """The state forgets a page of which it knew another copy, so the next crawl adopts this one and checks it."""
        database = self._stores.database
        if known := database.rows(sql.select(pages.c.id, pages.c.version).where(pages.c.id.in_(written))):
            same = {key: Signals.of(written[key]) for key, version in known if version == written[key].version}
            with database.write() as connection:
                copies.save_signals(database, connection, same)
                copies.forget(connection, [key for key, _ in known if key not in same])

    def _fault(self, message: str) -> None:
        self.counts[FAULTY] += 1
        if self.counts[FAULTY] <= _MAX_SHOWN:
            self._stores.say(message)
