"""One visit's way through the spider and the item pipelines. Whatever they do, it ends in exactly one stored result."""

import asyncio
import logging
from dataclasses import replace

import msgspec
from scrapy import Request, Spider
from scrapy.exceptions import DropItem

from engine.dedup.on_arrival import ExactDuplicates
from engine.errors import culprit
from engine.frontier.crawl_results import CrawlResult
from engine.outcomes import Disposition, Outcome
from engine.schedule.scope import DiscoveredUrl, Role
from engine.visits.behaviour import learn_from
from engine.visits.interpret import interpret
from engine.visits.visit import Visit
from engine.visits.writer import ResultWriter
from pipelines import urls
from pipelines.extractors.content import UnreadableError
from pipelines.model import Record

logger = logging.getLogger(__name__)

DELIVERY = "pardosa_delivery"  # In the meta of a page's response.
_KEPT_ATTRIBUTES = ("callback", "errback", "headers", "cb_kwargs")
_OUR_META = frozenset({DELIVERY, "depth", "download_latency", "read_at_most", "verbatim_url"})


class Delivery:
    def __init__(self, visit: Visit, writer: ResultWriter, duplicates: ExactDuplicates | None, spider: Spider) -> None:
        self.url = visit.known.url
        self.is_on_its_way = False  # To the pipelines, or to the writer.
        self.done: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._visit = visit
        self._writer = writer
        self._duplicates = duplicates
        self._spider = spider
        self._followed: list[DiscoveredUrl] = []
        self._crawled: CrawlResult | None = None
        self._is_ending = False

    def follow(self, request: Request) -> None:
        known = self._visit.known
        if found := as_discovered(request, self._spider):
            self._followed.append(found._replace(depth=known.depth + 1, referrer_id=known.id))

    async def extract(self) -> Record | None:
        """Without a new record, the visit ends here."""
        crawled = await self._read()
        if crawled.copy:
            return crawled.copy.record
        await self._end(crawled)
        return None

    async def store(self, record: Record) -> Record | None:
        """Returns the record as the index has it, or None if it was not taken."""
        crawled = self._crawled
        assert crawled and crawled.copy
        if record is not crawled.copy.record:
            # A later pass refines a site's first records, and must not undo what the user's code has set.
            crawled = replace(crawled, copy=replace(crawled.copy, record=record, learnt_from=None))
        stored = await self._end(crawled)
        return stored.copy.record if stored and stored.copy else None

    def abandon(self, error: BaseException) -> None:
        name = culprit(error)
        if isinstance(error, DropItem):
            self.drop(": ".join(filter(None, (name, str(error)[:200]))))
        else:
            cause = f"{type(error).__name__} in {name}" if name else str(error)[:300]
            self.conclude(Disposition(Outcome.CODE_ERROR, cause))

    def drop(self, reason: str) -> None:
        self.conclude(Disposition(Outcome.DROPPED, reason))

    def conclude(self, instead: Disposition | None = None) -> None:
        """Ends the visit with no item. If it would have given a page, its outcome is `instead`."""
        if not self._is_ending:
            self._is_ending = self.is_on_its_way = True
            self._writer.keep_until_done(asyncio.create_task(self._conclude(instead)))

    async def _conclude(self, instead: Disposition | None) -> None:
        crawled = self._crawled or await self._read()
        if instead and (crawled.copy or crawled.duplicate or crawled.result.outcome is Outcome.UNCHANGED):
            # Its links stay, so the crawl goes on past it.
            crawled = replace(crawled, result=instead, copy=None, duplicate=None, validators=None)
        await self._end(crawled)

    async def _read(self) -> CrawlResult:
        visit = self._visit
        try:
            crawled = (self._duplicates and await self._duplicates.recognise(visit)) or await interpret(visit)
            self._crawled = learn_from(visit, crawled)
            return self._crawled
        except UnreadableError as error:
            reason = str(error)
        except Exception as error:  # One bad page costs one page.
            logger.log(logging.ERROR if visit.reader else logging.INFO, "Reading %r failed", self.url, exc_info=True)
            reason = f"{type(error).__name__} while reading it"
        outcome = Outcome.NO_SITEMAP if visit.known.role == Role.GUESS else Outcome.UNREADABLE
        self._crawled = visit.crawled(Disposition(outcome, reason))
        return self._crawled

    async def _end(self, crawled: CrawlResult) -> CrawlResult | None:
        self._is_ending, failure = True, None
        try:
            if self._followed:
                crawled = replace(crawled, found=(*crawled.found, *self._followed))
            return await self._writer.store(crawled)
        except Exception as error:  # It ends the crawl, by way of the host worker, and is no fault of the item's.
            failure = error
            return None
        finally:
            if not self.done.done():
                self.done.set_result(failure)


def as_discovered(request: Request, spider: Spider) -> DiscoveredUrl | None:
    """A request of the user's as the frontier keeps it. One that it cannot keep is refused, with the reason."""
    try:
        if (url := urls.normalise(request.url)) is None:
            raise ValueError("it is not a URL that can be crawled")
        if request.method != "GET" or request.body or request.cookies:
            raise ValueError("the frontier keeps only GET requests, with no body and no cookies")
        attributes = request.to_dict(spider=spider)
        kept = {name: attributes[name] for name in _KEPT_ATTRIBUTES if attributes.get(name)}
        if meta := {name: value for name, value in request.meta.items() if name not in _OUR_META}:
            kept["meta"] = meta
        return DiscoveredUrl(url, request=msgspec.msgpack.encode(kept) if kept else None)
    except (ValueError, TypeError) as error:
        logger.error("%s is not followed: %s", request, error)
        return None


def request_options(stored: bytes | None, spider: Spider) -> dict[str, object]:
    """What `as_discovered` kept. Another spider may be crawling now, and then its `parse` gets the response."""
    options: dict[str, object] = msgspec.msgpack.decode(stored) if stored else {}
    for name in options.keys() & {"callback", "errback"}:
        options[name] = getattr(spider, str(options[name]), None)
    return options
