"""One news article or mail message with a URL of its own."""

from scrapy.http import Response

from engine.crawl.context import Crawl
from engine.crawl.fetched import Fetched
from engine.crawl.headers import header, validators_of
from engine.crawl.sources import assembly, listing
from engine.frontier.queue import Known
from engine.frontier.supply import Part
from engine.frontier.visits import Visit
from pipelines.extractors import mail

TYPES = (mail.MESSAGE,)


def recognises(known: Known, response: Response) -> bool:
    if response.body[:1] == b"<" or response.status != 200:
        return False
    return (header(response, b"Content-Type") or "").startswith(mail.MESSAGE)


async def read(crawl: Crawl, fetched: Fetched) -> Visit:
    response = listing.response_of(fetched)
    part = Part(mail.read_message(response.url, response.body).content, len(response.body), fetched.private)
    return assembly.build(fetched, part, validators_of(response)._replace(body_hash=None))
