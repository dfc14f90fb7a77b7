"""Counts and times of requests. They are labelled by route and never by URL, so they are bounded and hold no query."""

from prometheus_client import CollectorRegistry, Counter, Histogram

PREFIX = "pardosa"
_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


class Traffic:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self._replies = Counter("requests", "Replies sent.", ["route", "status"], PREFIX, registry=registry)
        self._seconds = Histogram(
            "request_seconds", "Time to the start of a reply.", ["route"], PREFIX, registry=registry, buckets=_BOUNDS
        )

    def record(self, route: str, status: int, seconds: float) -> None:
        self._replies.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
