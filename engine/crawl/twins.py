"""A new URL that serves the very bytes of a page already indexed is folded into it at once. Only its links are read."""

from scrapy.http import Response

from engine.crawl import interpret
from engine.crawl.extraction import source_of
from engine.crawl.interpret import Fetched
from engine.frontier.visits import Twin, Visit
from engine.policy.admission import Role
from engine.policy.outcomes import Outcome, Result
from engine.policy.politeness import http_time
from pipelines.extractors import html
from pipelines.extractors.directives import combine


async def recognise(fetched: Fetched) -> Visit | None:
    known, response, seed, memory = fetched.known, fetched.answer, fetched.seed, fetched.memory
    if not isinstance(response, Response) or response.status != 200:
        return None
    if known.has_copy or known.role != Role.PAGE or known.urgent or fetched.reader or seed is None:
        return None
    validators = interpret.validators_of(response)
    # All else that decides how the bytes are read.
    likeness = (validators.body_hash, response.headers.get(b"Content-Type"), seed.content, seed.ignore, fetched.private)
    original = await memory.original(hash(likeness), known.id, validators.body_hash)
    if original is None or fetched.is_start or original.prints.gist == memory.missing_gist:
        return None
    source = source_of(response, seed)
    if source.media_type not in html.TYPES:
        return None
    content = html.read_links(source)
    if content.refresh:
        return None
    links = interpret.links_to_keep(
        content.links, combine(interpret.asked_by(response), content.directives), known.depth
    )
    barren = not memory.traps.observe(known.url, known.depth, "", [link.url for link in links])
    canonical_id, found = interpret.canonical_of(known, content, doubtful=barren)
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
