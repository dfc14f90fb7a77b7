"""Mailing list archives. Each message gets the archive's URL with `message=` and its Message-ID added."""

from functools import partial
from urllib.parse import quote

from scrapy.http import Response

from engine import urls
from engine.crawl.context import Crawl
from engine.crawl.fetched import Fetched
from engine.crawl.sources import assembly, listing
from engine.crawl.threads import in_thread
from engine.frontier.queue import Known
from engine.frontier.supply import Entry, Part
from engine.frontier.visits import Visit
from engine.policy.outcomes import Outcome, Result
from pipelines.extractors import mail

TYPES = ("application/mbox", "application/x-mbox", "text/x-mail", "text/x-mbox")
_LONGEST_ID = 200


def recognises(known: Known, response: Response) -> bool:
    return response.status == 200 and mail.is_mbox(response.body)


async def read(crawl: Crawl, fetched: Fetched) -> Visit:
    url = fetched.known.url
    archive, mark, _ = url.rpartition("message=")
    if not (mark and archive.endswith(("?", "&"))):
        return await listing.read_whole(fetched, lambda: in_thread(partial(_entries, crawl, fetched, url)))
    # A message's own URL was linked to or adopted from the index, and the server has ignored its query.
    entries, _ = await in_thread(partial(_entries, crawl, fetched, archive[:-1]))
    for entry in entries:
        if urls.identity(entry.url) == url:
            return assembly.build(fetched, entry.part)
    return fetched.visit(Result(Outcome.GONE, "the archive no longer holds it"))


def _entries(crawl: Crawl, fetched: Fetched, archive: str) -> tuple[list[Entry], str]:
    entries: dict[str, Entry] = {}
    private = listing.is_private(fetched)
    for raw in mail.split_mbox(listing.response_of(fetched).body):
        message = mail.read_message(archive, raw)
        name = quote(message.id, safe="@")
        if not name or len(name) > _LONGEST_ID or name in entries:
            name = f"{listing.name_of(message.identity) % 2**64:016x}"
        url = f"{archive}{'&' if '?' in archive else '?'}message={name}"
        entries[name] = listing.guest(
            crawl, url, listing.name_of(name), Part(message.content, len(raw), private), archive
        )
    return list(entries.values()), f"an archive of {len(entries):,} messages"
