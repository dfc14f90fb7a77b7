"""What the host workers have ready for the spider's `start()`, and how each learns what Scrapy did with it."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from engine.visits.delivery import Delivery
from pipelines.items import PageItem

HANDOFF = "pardosa_handoff"  # In a request's meta.


class Handoff:
    """One request's way from its host worker to the downloader, and its answer's way back to Scrapy.

    The worker does the download itself, since what comes back decides its host's pace and whether to ask again.
    """

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.is_enqueued = False
        self.accepted: asyncio.Future[Request | None] = loop.create_future()  # None if Scrapy has dropped it.
        self._request: Request | None = None
        self._answer: asyncio.Future[Response] = loop.create_future()

    def enqueue(self) -> bool:
        """False for a copy of the request, which has no claim to its turn."""
        is_first, self.is_enqueued = not self.is_enqueued and not self.accepted.done(), True
        return is_first

    def accept(self, request: Request) -> asyncio.Future[Response]:
        self._request = request
        if self.accepted.done():
            self.close()
        else:
            self.accepted.set_result(request)
        return self._answer

    def answer(self, answer: Response | Exception) -> None:
        """A response goes to the spider's callback, and an exception to its errback."""
        if self._request is None or self._answer.done():
            return
        if isinstance(answer, Response):
            self._answer.set_result(answer)
        else:
            self._answer.set_exception(answer)

    def close(self) -> None:
        """With no answer, the URL will be asked for again, and the spider hears nothing of this attempt."""
        if self._request and not self._answer.done():
            self._request.errback = None
            self.answer(IgnoreRequest())


class Outbox:
    def __init__(self) -> None:
        self._ready: asyncio.Queue[tuple[Request | PageItem, Handoff | Delivery] | None] = asyncio.Queue()

    @contextmanager
    def sending(self, request: Request) -> Iterator[Handoff]:
        handoff = request.meta[HANDOFF] = Handoff()
        self._ready.put_nowait((request, handoff))
        try:
            yield handoff
        finally:
            handoff.close()

    def send_item(self, delivery: Delivery) -> None:
        item = PageItem(url=delivery.url)
        item.pending = delivery
        self._ready.put_nowait((item, delivery))

    def close(self) -> None:
        self._ready.put_nowait(None)

    async def __aiter__(self) -> AsyncIterator[Request | PageItem]:
        """Scrapy asks for the next once it has taken the last, so what has not arrived by then was filtered out."""
        while ready := await self._ready.get():
            output, sender = ready
            yield output
            if isinstance(sender, Delivery):
                if not sender.is_on_its_way:
                    sender.drop("a spider middleware has filtered it out")
            elif not sender.is_enqueued and not sender.accepted.done():
                sender.accepted.set_result(None)
