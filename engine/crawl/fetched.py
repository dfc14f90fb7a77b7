"""The item that enters the pipelines: one URL's answer, with what is needed to make sense of it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from scrapy.http import Response

from engine.crawl.memory import HostMemory
from engine.frontier.queue import Known
from engine.frontier.visits import Visit
from engine.policy.outcomes import Result
from engine.policy.scope import Seed


@dataclass(frozen=True, slots=True, repr=False)
class Fetched:
    known: Known
    at: float
    answer: Response | Result  # A result where there was no response.
    memory: HostMemory
    seed: Seed | None = None
    is_start: bool = False
    private: bool = False
    awaited: bool = False
    reader: "Callable[[Fetched], Awaitable[Visit]] | None" = None  # For anything but an ordinary page.

    def visit(self, result: Result, **more: Any) -> Visit:
        return Visit(self.known, self.at, result, awaited=self.awaited, **more)
