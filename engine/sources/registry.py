"""Which source reads a response, if it is not an ordinary page."""

from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Protocol

from scrapy.http import Response
from scrapy.utils.misc import load_object

from engine.config import Config
from engine.errors import PardosaError
from engine.frontier.crawl_results import CrawlResult
from engine.frontier.queue import UrlState
from engine.outcomes import Disposition
from engine.schedule.scope import Role, Seed
from engine.sources import aliweb, assembly, listing, mbox, news_article, oai_pmh, search_forms
from engine.sources.listing import SourceContext
from engine.visits.visit import Visit


class DocumentSource(Protocol):
    """A module of this package, or an instance of a class that PARDOSA_SOURCES names."""

    @property
    def TYPES(self) -> tuple[str, ...]:  # The content types to download for it.
        ...

    def recognises(self, known: UrlState, response: Response) -> bool: ...

    async def read(self, context: SourceContext, visit: Visit) -> CrawlResult: ...


class Sources:
    def __init__(self, added: tuple[DocumentSource, ...]) -> None:
        self.added = added
        self._all: tuple[DocumentSource, ...] = (*added, search_forms, oai_pmh, mbox, news_article, aliweb)
        self.types = frozenset(media_type for source in self._all for media_type in source.TYPES)

    def reader_for(
        self, context: SourceContext, known: UrlState, answer: Response | Disposition, seed: Seed | None
    ) -> Callable[[Visit], Awaitable[CrawlResult]] | None:
        """None for an ordinary page."""
        if known.parts_version:
            return partial(assembly.read, context)
        if isinstance(answer, Response):
            for source in self._all:
                if source.recognises(known, answer):
                    return partial(source.read, context)
            if known.role == Role.LISTING and answer.status == 200:
                return partial(listing.read_unrecognised, context)
            if seed and seed.probes:
                return search_forms.read_page
        return None


def sources_of(config: Config) -> Sources:
    return _load(config.pardosa_sources)


@cache
def _load(paths: str) -> Sources:
    try:
        return Sources(tuple(load_object(path)() for path in paths.replace(",", " ").split()))
    except (ImportError, NameError, ValueError) as error:
        raise PardosaError(f"PARDOSA_SOURCES takes names such as my_module.MySource: {error}") from None
