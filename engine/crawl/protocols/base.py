"""What every protocol shares: the address guard, the limits, and answers in HTTP's terms."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from engine import urls
from engine.crawl.context import Crawl, crawl_of
from engine.crawl.guard import CONNECT_SECONDS, FetchError, Guard
from engine.crawl.http import cause_of
from engine.policy.outcomes import Outcome
from pipelines.extractors.lines import label

T = TypeVar("T")
_CHUNK = 2**18
_MEANINGS = {
    404: r"not (?:be )?found|not exist|n't exist|no such|cannot find|unable to locate|(?:bad|invalid|unknown) selector",
    503: r"too many|maximum (?:number|of)|\bbusy\b|overloaded|try (?:again )?later|temporar|limit (?:reached|exceeded)",
    403: r"denied|forbidden|permi(?:ssion|tted)|privilege|not allowed",
}


class StatusError(Exception):
    """The server's refusal: the HTTP status that means the same, and its own words."""

    def __init__(self, status: int, words: str) -> None:
        self.status = status
        self.words = label(words, 200)


class Protocol(ABC):
    lazy = True

    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._guard = Guard(lambda: crawl.scope.named)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawl_of(crawler))

    @abstractmethod
    async def answer(self, request: Request) -> Response:
        """May raise `StatusError` or `FetchError`."""

    async def download_request(self, request: Request) -> Response:
        seconds = self._crawl.config.download_timeout
        try:
            async with asyncio.timeout(seconds):
                return await self.answer(request)
        except StatusError as error:
            return Response(request.url, error.status, flags=[error.words])
        except TimeoutError:
            raise FetchError.too_slow(seconds) from None
        except (OSError, EOFError) as error:
            raise FetchError(Outcome.UNREACHABLE, cause_of(error)) from None
        except (ValueError, IndexError, asyncio.LimitOverrunError):
            raise FetchError(Outcome.UNREACHABLE, f"the reply is not {urls.scheme(request.url).upper()}") from None

    async def close(self) -> None:  # noqa: B027
        """Lets go of any open connections."""

    async def connect(self, url: str, open_one: Callable[[str, int], Awaitable[T]]) -> T:
        """Calls `open_one` with each address that the guard allows, until one answers."""
        if self._crawl.config.pardosa_proxy:
            raise FetchError(Outcome.PRIVATE_ADDRESS, "not asked: PARDOSA_PROXY carries http and https only")
        host, port = urls.host_and_port(url)
        # These protocols send a line of the link's choosing, which a service of another kind might obey.
        origin = f"{urls.origin(url)}/"
        is_usual = port == urls.OTHER_PORTS[urls.scheme(url)]
        if not is_usual and not any(seed.url.startswith(origin) for seed in self._crawl.scope.seeds):
            raise FetchError(Outcome.PRIVATE_ADDRESS, f"the port is unusual, and no seed names {origin}")
        failure: Exception = FetchError(Outcome.UNREACHABLE, f"the name {host} does not resolve")
        for address in await self._guard.addresses(host, port):
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    return await open_one(address, port)
            except TimeoutError:
                failure = FetchError.no_connection()
            except OSError as error:
                failure = error
        raise failure

    def check_size(self, size: int) -> None:
        if size > (limit := self._crawl.config.download_maxsize):
            raise FetchError.too_large(limit)

    async def read_to_end(self, reader: asyncio.StreamReader) -> bytes:
        body = bytearray()
        while part := await reader.read(_CHUNK):
            body += part
            self.check_size(len(body))
        return bytes(body)


def meaning_of(words: str) -> int | None:
    """The HTTP status for a refusal's words. These protocols have one code, or none, for many causes."""
    return next((status for status, pattern in _MEANINGS.items() if re.search(pattern, words, re.IGNORECASE)), None)


def one_line(text: bytes) -> bytes:
    """A line break in a URL would let a link add commands of its own."""
    if any(character in text for character in b"\r\n\0"):
        raise StatusError(400, "not asked: the URL holds a line break or a zero byte")
    return text
