"""Counts and times of requests, and the text format that Prometheus reads."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

CONTENT_TYPE = "text/plain; version=0.0.4"
Sample = tuple[str, Mapping[str, object], float]  # The name's suffix, the labels and the value.
_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


class Traffic:
    """Labelled by route and never by URL, so it is bounded and holds no query."""

    def __init__(self) -> None:
        self._replies: Counter[tuple[str, int]] = Counter()
        self._buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(_BOUNDS) + 1))
        self._seconds: dict[str, float] = defaultdict(float)

    def record(self, route: str, status: int, seconds: float) -> None:
        self._replies[route, status] += 1
        self._seconds[route] += seconds
        self._buckets[route][bisect_left(_BOUNDS, seconds)] += 1

    def exposition(self) -> str:
        replies = [("", {"route": route, "status": status}, n) for (route, status), n in self._replies.copy().items()]
        return family("requests_total", "counter", "Replies sent.", replies) + family(
            "request_seconds", "histogram", "Time to the start of a reply.", self._histogram()
        )

    def _histogram(self) -> Iterator[Sample]:
        for route, buckets in self._buckets.copy().items():
            counts = list(accumulate(buckets))
            for bound, count in zip((*_BOUNDS, "+Inf"), counts, strict=True):
                yield "_bucket", {"route": route, "le": bound}, count
            yield "_sum", {"route": route}, self._seconds[route]
            yield "_count", {"route": route}, counts[-1]


def gauge(name: str, meaning: str, value: float) -> str:
    return family(name, "gauge", meaning, [("", {}, value)])


def family(name: str, kind: str, meaning: str, samples: Iterable[Sample]) -> str:
    lines = [f"# HELP pardosa_{name} {meaning}", f"# TYPE pardosa_{name} {kind}"]
    for suffix, labels, value in samples:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        lines.append(f"pardosa_{name}{suffix}{f'{{{pairs}}}' if pairs else ''} {value}")
    return "\n".join(lines) + "\n"


def _escaped(value: object) -> str:
    return str(value).replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
