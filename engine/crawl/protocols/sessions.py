"""Protocols that log in once and then take many requests. A connection is kept only after a complete exchange."""

import asyncio
from abc import abstractmethod
from base64 import b64decode
from contextlib import suppress
from typing import Generic, TypeVar

from scrapy import Request
from scrapy.http import Response

from engine import urls
from engine.crawl.context import Crawl
from engine.crawl.guard import FetchError
from engine.crawl.protocols.base import Protocol, StatusError, one_line
from engine.policy.outcomes import Outcome

Session = TypeVar("Session")
_IDLE_SECONDS = 15.0


class SessionProtocol(Protocol, Generic[Session]):
    def __init__(self, crawl: Crawl) -> None:
        super().__init__(crawl)
        self._idle: dict[str, dict[Session, asyncio.TimerHandle]] = {}

    @abstractmethod
    async def open(self, address: str, port: int) -> Session: ...

    @abstractmethod
    async def log_in(self, session: Session, login: tuple[bytes, bytes] | None) -> None: ...

    @abstractmethod
    async def exchange(self, session: Session, request: Request) -> Response: ...

    @abstractmethod
    def hang_up(self, session: Session) -> None: ...

    async def answer(self, request: Request) -> Response:
        origin = urls.origin(request.url)
        if origin in self._idle:
            with suppress(ConnectionError, EOFError):  # The server has closed it meanwhile.
                return await self._use(self._take(origin), request, is_new=False)
        return await self._use(await self.connect(request.url, self.open), request, is_new=True)

    async def close(self) -> None:
        while self._idle:
            self.hang_up(self._take(next(iter(self._idle))))

    async def _use(self, session: Session, request: Request, *, is_new: bool) -> Response:
        reusable = False
        try:
            if is_new:
                await self.log_in(session, _login(request))
            try:
                response = await self.exchange(session, request)
            except StatusError as refusal:
                reusable = refusal.status < 500
                raise
            except FetchError as error:
                reusable = error.result.outcome is Outcome.UNSUPPORTED  # That is known before any transfer.
                raise
            reusable = True
            return response
        finally:
            if reusable:
                self._keep(urls.origin(request.url), session)
            else:
                self.hang_up(session)

    def _keep(self, origin: str, session: Session) -> None:
        timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, lambda: self.hang_up(self._take(origin, session)))
        self._idle.setdefault(origin, {})[session] = timer

    def _take(self, origin: str, session: Session | None = None) -> Session:
        idle = self._idle[origin]
        session = next(reversed(idle)) if session is None else session
        idle.pop(session).cancel()
        if not idle:
            del self._idle[origin]
        return session


def _login(request: Request) -> tuple[bytes, bytes] | None:
    """The site's username and password, which the fetcher hands to every handler in HTTP's form."""
    kind, _, pair = (request.headers.get(b"Authorization") or b"").partition(b" ")
    if kind != b"Basic":
        return None
    username, _, password = one_line(b64decode(pair)).partition(b":")
    return username, password
