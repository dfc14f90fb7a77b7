"""Documents that hold or describe other documents. Each kind is one file, named in `_SOURCES`.

Such a file has `TYPES`, the content types to download for it, `recognises(known, answer)` and `read(crawl, fetched)`.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from scrapy.http import Response

from engine.frontier.crawl_results import CrawlResult
from engine.frontier.queue import UrlState
from engine.outcomes import Disposition
from engine.schedule.scope import Role, Seed
from engine.schedule.sites import Crawl
from engine.sources import aliweb, assembly, listing, mbox, news_article, oai_pmh, search_forms
from engine.visits.visit import Visit

_SOURCES = (search_forms, oai_pmh, mbox, news_article, aliweb)
TYPES = frozenset(media_type for source in _SOURCES for media_type in source.TYPES)


def reader_for(
    crawl: Crawl, known: UrlState, answer: Response | Disposition, seed: Seed | None
) -> Callable[[Visit], Awaitable[CrawlResult]] | None:
    """None for an ordinary page."""
    if known.supplied:
        return partial(assembly.read, crawl)
    if isinstance(answer, Response):
        for source in _SOURCES:
            if source.recognises(known, answer):
                return partial(source.read, crawl)
        if known.role == Role.LISTING and answer.status == 200:
            return partial(listing.read_unrecognised, crawl)
        if seed and seed.probes:
            return search_forms.read_page
    return None
