"""Fails if an undocumented part of Scrapy or aiohttp, which engine/fetch/internals.py relies on, has moved."""

import inspect

import aiohttp
import pytest
from scrapy.core.downloader import Downloader
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.core.engine import ExecutionEngine


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (Downloader.fetch, {"request"}),
        (DownloaderMiddlewareManager.download_async, {"download_func", "request"}),
        (DownloadHandlers.download_request_async, {"request"}),
        (aiohttp.ClientRequest.send, {"conn"}),
        (aiohttp.TCPConnector._wrap_create_connection, {"addr_infos", "timeout"}),
        (aiohttp.TCPConnector._wrap_existing_connection, {"timeout"}),
    ],
)
def test_each_method_takes_what_we_give_it(function, parameters):
    assert parameters <= inspect.signature(function).parameters.keys()


@pytest.mark.parametrize(
    ("owner", "use"),
    [
        (Downloader, "self.middleware: "),
        (Downloader, "self.handlers: "),
        (Downloader, "self.active: "),
        (ExecutionEngine, "self.downloader.fetch("),
        (ExecutionEngine, "self.downloader.needs_backout("),
        (aiohttp.ClientSession, "self._retry_connection and"),
        (aiohttp.TCPConnector, "self._wrap_create_connection("),
    ],
)
def test_the_library_still_uses_what_we_override(owner, use):
    assert use in inspect.getsource(owner)
