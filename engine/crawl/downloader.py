"""Scrapy's downloader without its queues: a request is made only once its host's gate has let it through."""

from scrapy import Request
from scrapy.core.downloader import Downloader
from scrapy.http import Response


class DirectDownloader(Downloader):
    async def _enqueue_request(self, request: Request) -> Response:
        return await self.handlers.download_request_async(request)
