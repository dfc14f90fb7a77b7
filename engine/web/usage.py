"""Daily counts of queries and of result clicks, with nothing about who made them. No request waits for a write."""

import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from engine.frontier.database import StateError

Kind = Literal["query", "unanswered", "click"]
KEPT_DAYS = 90
_MOST_ROWS = 200_000
_MOST_PENDING = 20_000
_LONGEST_QUERY = 200
_SAVE_SECONDS = 5.0

_SCHEMA = """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS counts (kind, text, day, count, PRIMARY KEY (kind, text, day)) WITHOUT ROWID"""
_ADD = """INSERT INTO counts VALUES (?, ?, ?, ?)
ON CONFLICT (kind, text, day) DO UPDATE SET count = count + excluded.count"""
_TOP = "SELECT text, sum(count) AS n FROM counts WHERE kind = ? AND day > ? GROUP BY text ORDER BY n DESC, text LIMIT ?"
_TRIM = """DELETE FROM counts WHERE (kind, text, day) IN
(SELECT kind, text, day FROM counts ORDER BY count DESC, day DESC LIMIT -1 OFFSET ?)"""


class Usage:
    def __init__(self, path: Path, say: Callable[[str], None]) -> None:
        self._path = path
        self._say = say
        self._pending: Counter[tuple[Kind, str]] = Counter()
        self._counting, self._saving = threading.Lock(), threading.Lock()
        self._trim_due = 0.0
        self._closed = threading.Event()
        self._saver = threading.Thread(target=self._keep_saving, daemon=True)
        self._saver.start()

    def searched(self, query: str, *, answered: bool) -> None:
        # Capitals are kept where they are operators, so that the query can be run again.
        operators = ("AND", "OR", "NOT", "BUT", "NEAR", "FOLLOWED", "BY")
        words = (word if word.partition("/")[0] in operators or "/" in word else word.lower() for word in query.split())
        text = " ".join(words)[:_LONGEST_QUERY]
        self._count("query", text)
        if not answered:
            self._count("unanswered", text)

    def clicked(self, url: str) -> None:
        self._count("click", url)

    def top(self, kind: Kind, limit: int, days: int = KEPT_DAYS) -> list[tuple[str, int]]:
        self._save()
        with self._open() as connection:
            return connection.execute(_TOP, (kind, _today() - days, limit)).fetchall()

    def close(self) -> None:
        self._closed.set()
        self._saver.join()

    def _count(self, kind: Kind, text: str) -> None:
        with self._counting:
            if len(self._pending) < _MOST_PENDING:
                self._pending[kind, text] += 1

    def _keep_saving(self) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(_SAVE_SECONDS)
            try:
                self._save()
            except StateError as error:
                self._say(str(error))

    def _save(self) -> None:
        with self._saving:
            with self._counting:
                pending, self._pending = self._pending, Counter()
            if not pending:
                return
            with self._open() as connection:
                connection.executemany(_ADD, [(*key, _today(), count) for key, count in pending.items()])
                if time.monotonic() > self._trim_due:
                    connection.execute("DELETE FROM counts WHERE day <= ?", (_today() - KEPT_DAYS,))
                    connection.execute(_TRIM, (_MOST_ROWS,))
                    self._trim_due = time.monotonic() + 600

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with closing(sqlite3.connect(self._path)) as connection, connection:
                connection.executescript(_SCHEMA)
                yield connection
        except (sqlite3.Error, OSError) as error:
            raise StateError(f"cannot keep the counts of searches and clicks in {self._path}: {error}") from None


def _today() -> int:
    return int(time.time() // 86_400)
