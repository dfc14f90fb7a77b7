"""The download handler for http and https: the URL goes out as written, to a guarded address, within stated limits."""

import asyncio
import os
import ssl
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Self

import aiohttp
from aiohttp.connector import Connection
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from yarl import URL

from engine import urls
from engine.config import Config
from engine.errors import PardosaError
from engine.fetch.address_filter import CONNECT_SECONDS, AddressFilter, FetchError
from engine.fetch.proxy import Proxy, Tunnelling
from engine.outcomes import Outcome
from engine.schedule.sites import Crawl, crawl_of
from engine.sources import registry
from pipelines.extractors.formats import is_wanted
from pipelines.extractors.sniffing import XML

_MAX_HEADER = 64 * 1024
_PEEK_BYTES, _PEEK_SECONDS = 64, 2.0
_before_sending: ContextVar[Callable[[], None] | None] = ContextVar("before_sending")
_NO_ISSUER = "the server leaves out its intermediate certificate, or has an authority that this machine does not know"
# By OpenSSL's X509_V_ERR codes.
_UNTRUSTED = {
    **dict.fromkeys((2, 20, 21), _NO_ISSUER),
    18: "the server has signed its own certificate",
    19: "the server has an authority that this machine does not know",
}


class _Request(aiohttp.ClientRequest):
    async def send(self, conn: Connection) -> aiohttp.ClientResponse:
        """The process may have been frozen while it connected, so the last word comes now."""
        if check := _before_sending.get():
            check()
        return await super().send(conn)


class HttpHandler:
    """With `read_at_most` in a request's meta, a longer body is cut there and its type does not matter."""

    lazy = True

    def __init__(self, crawl: Crawl) -> None:
        self._max_size = crawl.config.download_maxsize
        self._seconds = crawl.config.download_timeout
        self._guard = AddressFilter(lambda: crawl.scope.named)
        proxy = Proxy.of(crawl.config)
        connector = partial(Tunnelling, proxy) if proxy else aiohttp.TCPConnector
        self._session = aiohttp.ClientSession(
            connector=connector(resolver=self._guard, ssl=trusting(crawl.config), limit=0, ttl_dns_cache=300),
            request_class=_Request,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=self._seconds, sock_connect=CONNECT_SECONDS),
            max_line_size=_MAX_HEADER,
            max_field_size=_MAX_HEADER,
            read_bufsize=2**18,
        )
        # aiohttp would repeat a dropped request at once, inside the host's delay.
        self._session._retry_connection = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawl_of(crawler))

    async def download_request(self, request: Request) -> Response:
        self._guard.check_literal(*urls.host_and_port(request.url))
        _before_sending.set(request.meta.get("before_sending"))
        headers = [(name.decode(), values[0].decode()) for name, values in request.headers.items() if values]
        try:
            async with self._session.get(URL(request.url, encoded=True), headers=headers, allow_redirects=False) as got:
                body = await self._read(got, request.meta.get("read_at_most")) if _has_content(got, request) else b""
                return Response(request.url, got.status, got.raw_headers, body)
        except aiohttp.ConnectionTimeoutError:
            raise FetchError.no_connection() from None
        except TimeoutError:
            raise FetchError.too_slow(self._seconds) from None
        except aiohttp.ClientConnectorCertificateError as error:
            raise FetchError(Outcome.BAD_CERTIFICATE, problem(error.certificate_error)) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise FetchError(Outcome.UNREACHABLE, cause_of(error)) from None

    async def close(self) -> None:
        await self._session.close()

    async def _read(self, response: aiohttp.ClientResponse, at_most: int | None) -> bytes:
        too_large = FetchError.too_large(self._max_size)
        head = b""
        if at_most is None:
            content_type = response.headers.get("content-type", "")
            if not is_wanted(content_type) and response.content_type not in registry.TYPES:
                head = await _first_bytes(response)
                if not is_wanted(content_type, head):
                    raise FetchError(Outcome.UNSUPPORTED, response.content_type if content_type.isprintable() else "")
            if (response.content_length or 0) > self._max_size:
                raise too_large
        parts, size = [head] if head else [], len(head)
        async for part in response.content.iter_any():
            parts.append(part)
            size += len(part)
            if size > (at_most or self._max_size):
                if at_most is None:
                    raise too_large
                break
        return b"".join(parts)


async def _first_bytes(response: aiohttp.ClientResponse) -> bytes:
    """Enough to know a document that has the wrong type. A silent stream is not waited for."""
    with suppress(TimeoutError, asyncio.IncompleteReadError):
        return await asyncio.wait_for(response.content.readexactly(_PEEK_BYTES), _PEEK_SECONDS)
    return b""


def _has_content(response: aiohttp.ClientResponse, request: Request) -> bool:
    """OAI-PMH repositories send their errors as XML with a status of 400 or 422."""
    if response.status < 300:
        return True
    return response.status in (400, 422) and response.content_type in XML and not request.meta.get("read_at_most")


def cause_of(error: Exception) -> str:
    inner = getattr(error, "os_error", error)
    if isinstance(inner, ssl.SSLError):
        return f"TLS failed: {inner.reason}"
    if isinstance(inner, OSError) and inner.errno:
        return os.strerror(inner.errno).lower()
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the body was cut short or badly compressed"
    return "the reply is not HTTP" if isinstance(error, aiohttp.ClientResponseError) else "the connection dropped"


def trusting(config: Config) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    # Python 3.13 refuses an authority without keyUsage, which browsers accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # An intermediate certificate is enough.
    if config.pardosa_ca:
        path = Path(config.pardosa_ca).expanduser()
        try:
            if b"-----BEGIN" in (data := path.read_bytes()):
                context.load_verify_locations(path)
            else:
                context.load_verify_locations(cadata=data)  # Authorities publish their intermediates as DER.
        except (ssl.SSLError, ValueError):
            raise PardosaError(f"PARDOSA_CA: {path} holds no certificate in PEM or DER form") from None
        except OSError as error:
            raise PardosaError(f"PARDOSA_CA: cannot read {path}: {error.strerror}") from None
    return context


def problem(error: Exception) -> str:
    if not isinstance(error, ssl.SSLCertVerificationError):
        return str(error)
    if cause := _UNTRUSTED.get(error.verify_code):
        return f"{cause}. To trust it, set PARDOSA_CA to a file that holds that certificate"
    return error.verify_message
