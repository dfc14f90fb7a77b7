"""One host's clock. No request starts sooner than the delay after the last one began or ended."""

import asyncio
import time
from contextlib import suppress


class Gate:
    def __init__(self) -> None:
        self.delay = 0.0
        self.width = 1  # Requests at once.
        self.active = 0
        self.term: int | None = None  # Of the host's lease, while this run has one.
        self._last_used = float("-inf")
        self._paused_until = 0.0
        self._changed = asyncio.Event()

    def remaining(self) -> float:
        return max(self._last_used + self.delay, self._paused_until) - time.monotonic()

    def is_open(self) -> bool:
        return self.active < self.width and self.remaining() <= 0

    async def opened(self) -> None:
        while not self.is_open():
            await self.changed(self.remaining() if self.active < self.width else None)

    async def changed(self, at_most: float | None) -> None:
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(at_most):
                await self._changed.wait()

    def notify(self) -> None:
        self._changed.set()

    def enter(self) -> None:
        self.active += 1
        self.touch()

    def leave(self) -> None:
        self.active -= 1
        self.touch()
        self.notify()

    def touch(self, ago: float = 0.0) -> None:
        self._last_used = max(self._last_used, time.monotonic() - ago)

    def reset(self, delay: float) -> None:
        self.delay, self._last_used, self._paused_until = delay, float("-inf"), 0.0

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)
