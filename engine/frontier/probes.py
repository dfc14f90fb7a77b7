"""What the probing of search forms asks of the crawl state."""

from collections.abc import Sequence

import sqlalchemy as sql

from engine import urls as url_identity
from engine.frontier import links
from engine.frontier.database import Database
from engine.frontier.tables import harvests, pages, urls


def unseen(database: Database, addresses: Sequence[str]) -> list[str]:
    known = links.addresses(database, [url_identity.key(address) for address in addresses])
    return [address for address in addresses if url_identity.key(address) not in known]


def some_pages(database: Database, host: int, limit: int) -> list[str]:
    query = sql.select(urls.c.url).join(pages, pages.c.id == urls.c.id).where(pages.c.host_id == host)
    return [url for (url,) in database.rows(query.limit(limit))]


def spent_on(database: Database, host: int, *, besides: int) -> int:
    """The probes of the host's other forms, each in its latest round."""
    others = (harvests.c.host_id == host) & (harvests.c.id != besides)
    return int(database.scalar(sql.select(sql.func.sum(harvests.c.spent)).where(others)) or 0)
