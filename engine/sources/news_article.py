"""One news article or mail message with a URL of its own."""

from scrapy.http import Response

from engine.fetch.headers import header, validators_of
from engine.frontier.crawl_results import ChildContent, CrawlResult
from engine.frontier.queue import UrlState
from engine.sources import assembly, listing
from engine.sources.listing import SourceContext
from engine.visits.visit import Visit
from pipelines.extractors import mail

TYPES = (mail.MESSAGE,)


def recognises(known: UrlState, response: Response) -> bool:
    if response.body[:1] == b"<" or response.status != 200:
        return False
    return (header(response, b"Content-Type") or "").startswith(mail.MESSAGE)


async def read(context: SourceContext, visit: Visit) -> CrawlResult:
    response = listing.response_of(visit)
    part = ChildContent(mail.read_message(response.url, response.body).content, len(response.body), visit.private)
    return assembly.build(visit, part, validators_of(response)._replace(body_hash=None))
