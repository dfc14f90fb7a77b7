"""Documents that hold or describe other documents. Each kind is one file, named in `_SOURCES`.

Such a file has `TYPES`, the content types to download for it, `recognises(known, answer)` and `read(crawl, fetched)`.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from scrapy.http import Response

from engine.crawl.context import Crawl
from engine.crawl.fetched import Fetched
from engine.crawl.sources import aliweb, article, assembly, forms, listing, mbox, oai
from engine.frontier.queue import Known
from engine.frontier.visits import Visit
from engine.policy.admission import Role
from engine.policy.outcomes import Result
from engine.policy.scope import Seed

_SOURCES = (forms, oai, mbox, article, aliweb)
TYPES = frozenset(media_type for source in _SOURCES for media_type in source.TYPES)


def reader_for(
    crawl: Crawl, known: Known, answer: Response | Result, seed: Seed | None
) -> Callable[[Fetched], Awaitable[Visit]] | None:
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
            return forms.read_page
    return None
