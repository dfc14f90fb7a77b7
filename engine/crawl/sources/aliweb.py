"""ALIWEB's /site.idx: a site's descriptions of its own pages."""

from scrapy.http import Response

from engine import urls
from engine.crawl.context import Crawl
from engine.crawl.fetched import Fetched
from engine.crawl.headers import content_type
from engine.crawl.sources import listing
from engine.frontier.queue import Known
from engine.frontier.supply import Entry, Kind, Part
from engine.frontier.visits import Visit
from engine.policy.scope import folder_of
from pipelines.extractors import iafa

TYPES = ("application/x-iafa", "text/x-iafa")


def recognises(known: Known, response: Response) -> bool:
    return known.url.endswith(".idx") and response.status == 200 and iafa.is_iafa(response.body)


async def read(crawl: Crawl, fetched: Fetched) -> Visit:
    async def entries_of() -> tuple[list[Entry], str]:
        response, private = listing.response_of(fetched), listing.is_private(fetched)
        described = iafa.read(response.url, response.body, content_type(response))
        # On a host that many people share, /~ann/site.idx speaks for /~ann/ alone.
        site = folder_of(urls.place(fetched.known.url))
        entries = [
            Entry(url, urls.key(url), Kind.DESCRIPTION, Part(content, private=private))
            for url, content in described.items()
            if urls.place(url).startswith(site) and urls.key(url) != fetched.known.id
        ]
        foreign = len(described) - len(entries)
        return entries, f"describes {len(entries):,} URLs" + f"; {foreign:,} outside its site are ignored" * bool(
            foreign
        )

    return await listing.read_whole(fetched, entries_of)
