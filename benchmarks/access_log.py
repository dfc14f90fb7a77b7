"""What the docweb's own log says of a crawl."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

_ROUNDING = 0.0011  # The log has whole milliseconds.


class Hit(NamedTuple):
    at: float
    host: str
    status: int
    path: str


class AccessLog:
    """Follows the file from where it ends now."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read_to = path.stat().st_size
        self.hits: list[Hit] = []
        self.asked: set[tuple[str, str]] = set()

    def catch_up(self) -> "AccessLog":
        with self._path.open("rb") as file:
            file.seek(self._read_to)
            text = file.read()
        whole = text[: text.rfind(b"\n") + 1]
        self._read_to += len(whole)
        for at, host, status, _, *request in map(str.split, whole.decode().splitlines()):
            if len(request) == 3:
                self.hits.append(Hit(float(at), host, int(status), request[1]))
                self.asked.add((host, request[1]))
        return self

    def breaches(self, delay: float) -> list[tuple[Hit, Hit]]:
        by_host = defaultdict(list)
        for hit in sorted(self.hits):
            by_host[hit.host].append(hit)
        pairs = (pair for hits in by_host.values() for pair in pairwise(hits))
        return [(first, second) for first, second in pairs if second.at - first.at < delay - _ROUNDING]
