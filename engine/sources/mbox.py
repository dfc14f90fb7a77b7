"""Mailing list archives. Each message gets the archive's URL with `message=` and its Message-ID added."""

from functools import partial
from urllib.parse import quote

from scrapy.http import Response

from engine.frontier.crawl_results import ChildContent, ChildDocument, CrawlResult
from engine.frontier.queue import UrlState
from engine.outcomes import Disposition, Outcome
from engine.sources import assembly, listing
from engine.sources.listing import SourceContext
from engine.threads import in_thread
from engine.visits.visit import Visit
from pipelines import urls
from pipelines.extractors import mail

TYPES = ("application/mbox", "application/x-mbox", "text/x-mail", "text/x-mbox")
_LONGEST_ID = 200


def recognises(known: UrlState, response: Response) -> bool:
    return response.status == 200 and mail.is_mbox(response.body)


async def read(context: SourceContext, visit: Visit) -> CrawlResult:
    url = visit.known.url
    archive, mark, _ = url.rpartition("message=")
    if not (mark and archive.endswith(("?", "&"))):
        return await listing.read_whole(visit, lambda: in_thread(partial(_entries, context, visit, url)))
    # A message's own URL was linked to or adopted from the index, and the server has ignored its query.
    entries, _ = await in_thread(partial(_entries, context, visit, archive[:-1]))
    for entry in entries:
        if urls.identity(entry.url) == url:
            return assembly.build(visit, entry.part)
    return visit.crawled(Disposition(Outcome.GONE, "the archive no longer holds it"))


def _entries(context: SourceContext, visit: Visit, archive: str) -> tuple[list[ChildDocument], str]:
    entries: dict[str, ChildDocument] = {}
    private = listing.is_private(visit)
    for raw in mail.split_mbox(listing.response_of(visit).body):
        message = mail.read_message(archive, raw)
        name = quote(message.id, safe="@")
        if not name or len(name) > _LONGEST_ID or name in entries:
            name = f"{listing.name_of(message.identity) % 2**64:016x}"
        url = f"{archive}{'&' if '?' in archive else '?'}message={name}"
        entries[name] = listing.child(
            context, url, listing.name_of(name), ChildContent(message.content, len(raw), private), archive
        )
    return list(entries.values()), f"an archive of {len(entries):,} messages"
