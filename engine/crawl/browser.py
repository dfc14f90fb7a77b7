"""Runs a page's scripts in Chromium. The browser itself can reach nothing: each of its requests is answered by ours."""

import asyncio
import os
import shutil
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from scrapy.http import Response

from engine.crawl.browser_network import Network
from engine.crawl.context import Crawl
from engine.crawl.headers import content_type
from engine.errors import PardosaError, UnreadableError
from engine.policy.outcomes import Outcome, Result
from pipelines.extractors import formats, html

if TYPE_CHECKING:
    from playwright.async_api import Browser as Chromium
    from playwright.async_api import Playwright

    from engine.crawl.fetcher import Fetcher

_TABS = 6
_PROGRAMS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    *(f"/Applications/{name}.app/Contents/MacOS/{name}" for name in ("Chromium", "Google Chrome")),
)
_SEALED = (
    # No name or address resolves, which stops whatever gets past the routing: sockets, prefetches, shared workers.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-quic",
    # WebRTC asks no resolver. Chromium's full and headless builds name its switch differently.
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--js-flags=--max-old-space-size=512",
    "--disable-gpu",
)
_INHERITED = ("PATH", "HOME", "TMPDIR", "LANG", "LC_", "LD_", "XDG_")  # What runs strangers' code gets no secrets.


class Browser:
    """Chromium starts with the first page that needs it, and again if it has died."""

    def __init__(self, fetcher: "Fetcher", crawl: Crawl, site: str) -> None:
        needs = f"{site} has javascript = true, which needs"
        if find_spec("playwright") is None:
            raise PardosaError(f"{needs} the browser extra: pip install 'pardosa[browser]'")
        self._program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
        if self._program is None:
            raise PardosaError(f"{needs} Chromium or Chrome on the PATH. On Debian: apt-get install chromium")
        self._user_agent = crawl.config.user_agent
        self._network = Network(fetcher, crawl)
        self._tabs = asyncio.Semaphore(_TABS)
        self._starting = asyncio.Lock()
        self._playwright: Playwright | None = None
        self._chromium: Chromium | None = None

    async def render(self, response: Response) -> Response | Result:
        """Anything but a page with scripts comes back as it is."""
        from playwright.async_api import Error

        from engine.crawl.browser_tab import Tab

        try:
            source = formats.identify(response.url, response.body, content_type(response))
        except UnreadableError:
            return response
        if response.status not in (200, 203) or source.media_type not in html.TYPES or not _has_scripts(source.body):
            return response
        with self._network.lending(response.url):
            async with self._tabs:
                chromium = await self._running()
                try:
                    context = await chromium.new_context(
                        user_agent=self._user_agent, service_workers="block", accept_downloads=False
                    )
                    try:
                        return await Tab(self._network, response, source).read(context)
                    finally:
                        await context.close()
                except Error as error:
                    return Result(Outcome.UNREADABLE, f"the browser failed on it: {_first_line(error)}")

    async def close(self) -> None:
        from playwright.async_api import Error

        async with self._starting:
            if self._playwright:
                with suppress(Error):
                    await self._playwright.stop()

    async def _running(self) -> "Chromium":
        from playwright.async_api import Error, async_playwright

        async with self._starting:
            if self._chromium is None or not self._chromium.is_connected():
                self._playwright = self._playwright or await async_playwright().start()
                try:
                    self._chromium = await self._playwright.chromium.launch(
                        executable_path=self._program,
                        args=_SEALED,
                        env={name: value for name, value in os.environ.items() if name.startswith(_INHERITED)},
                        chromium_sandbox=os.geteuid() != 0,  # Chromium has no sandbox for root.
                        handle_sigint=False,
                    )
                except Error as error:
                    raise PardosaError(f"{self._program} did not start: {_first_line(error)}") from None
            return self._chromium


def _has_scripts(markup: bytes) -> bool:
    return b"<script" in markup.replace(b"\0", b"").lower()


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]
