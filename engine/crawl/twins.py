"""A new URL that serves the very bytes of a page already indexed is folded into it at once. Only its links are read."""

import asyncio

from scrapy.http import Response

from engine import urls
from engine.crawl.extraction import content_of, source_of
from engine.crawl.fetched import Fetched
from engine.crawl.headers import asked_by, content_type, validators_of
from engine.crawl.page import canonical_of, links_to_keep
from engine.frontier import copies
from engine.frontier.database import Database
from engine.frontier.visits import Original, Twin, Validators, Visit
from engine.policy.admission import Role
from engine.policy.outcomes import Outcome, Result
from engine.policy.politeness import http_time
from engine.policy.scope import Seed
from pipelines.extractors import html
from pipelines.extractors.directives import combine

_MAX_BODIES = 50_000


class Twins:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._first_with: dict[int, int] = {}
        self._under_way: dict[int, asyncio.Task[object]] = {}

    async def recognise(self, fetched: Fetched) -> Visit | None:
        """The task that calls this must last until the visit is committed."""
        known, response, seed = fetched.known, fetched.answer, fetched.seed
        if not isinstance(response, Response) or response.status != 200:
            return None
        if known.has_copy or known.role != Role.PAGE or known.urgent or fetched.reader or seed is None:
            return None
        validators = validators_of(response)
        read_as = (content_type(response), seed.content, seed.ignore, fetched.private)
        original = await self._original(hash((validators.body_hash, read_as)), known.id, validators.body_hash)
        if original is None or fetched.is_start or original.prints.gist == fetched.memory.missing_gist:
            return None
        return await _as_twin(fetched, response, seed, original, validators)

    async def _original(self, likeness: int, key: int, body_hash: int | None) -> Original | None:
        """The indexed page that first had this likeness. If there was none, the URL `key` is now the first."""
        if len(self._first_with) > _MAX_BODIES:
            self._first_with.clear()
        if (first := self._first_with.setdefault(likeness, key)) == key:
            if likeness not in self._under_way and (task := asyncio.current_task()):
                self._under_way[likeness] = task
                task.add_done_callback(lambda _: self._under_way.pop(likeness))
            return None
        # Copies often arrive together.
        if (task := self._under_way.get(likeness)) and task is not asyncio.current_task():
            await asyncio.wait([task])
        return copies.original(self._database, first, body_hash)


async def _as_twin(
    fetched: Fetched, response: Response, seed: Seed, original: Original, validators: Validators
) -> Visit | None:
    known, source = fetched.known, source_of(response, seed)
    if source.media_type not in html.TYPES:
        return None
    content = await content_of(source._replace(links_only=True))
    if content.refresh:
        return None
    asked = combine(asked_by(response), content.directives)
    links = links_to_keep(content.links, asked, known.depth)
    # A page of another host is still news on this one, or a mirror would be cut off as a trap.
    news = "" if urls.authority(original.url) == urls.authority(known.url) else f"x{validators.body_hash:x}"
    barren = not fetched.memory.traps.observe(known.url, known.depth, news, [link.url for link in links])
    canonical_id, found = canonical_of(known, content, doubtful=barren)
    modified = http_time(validators.last_modified or "")
    return fetched.visit(
        Result(Outcome.ADDED, f"the same bytes as {original.url}"),
        twin=Twin(original, canonical_id),
        validators=validators,
        links=links,
        barren=barren,
        found=found,
        age=fetched.at - modified if modified else None,
    )
