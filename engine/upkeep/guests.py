"""URLs that are never requested, such as an archive's messages, are in scope for as long as their source is."""

from typing import Any

import sqlalchemy as sql

from engine import urls as url_identity
from engine.frontier import copies, discovery, parts
from engine.frontier import hosts as leases
from engine.frontier.database import Database
from engine.frontier.tables import hosts, urls
from engine.policy import order, records
from engine.policy.admission import Admission, Found
from engine.policy.outcomes import Outcome

_BY_KEY = urls.update().where(urls.c.id == sql.bindparam("key"))


def rescope_guests(database: Database, admission: Admission, *, rebuild: set[str]) -> None:
    """`rebuild` holds the hosts whose rules have changed, which may bear on privacy and on a record's files."""
    query = sql.select(urls.c.id, urls.c.url, urls.c.via, urls.c.host_id, urls.c.due_at, urls.c.depth)
    for batch in database.scan(query.where(urls.c.via.is_not(None))):
        changes: list[dict[str, Any]] = []
        settling = []
        for row in batch:
            if _is_a_page_in_scope(admission, row.url, row.via):
                settling.append(row)
                continue
            refusal = admission.refusal_of_guest(row.url, row.via)
            if refusal and row.due_at is not None:
                changes.append(
                    {"key": row.id, "due_at": None, "outcome": str(refusal.outcome), "detail": refusal.detail}
                )
            elif not refusal and (row.due_at is None or url_identity.authority(row.via) in rebuild):
                changes.append({"key": row.id, "due_at": order.BUILD, "outcome": str(Outcome.QUEUED), "detail": ""})
        with database.write() as connection:
            if changes:
                connection.execute(_BY_KEY, changes)
                leases.wake(connection, hosts.c.id.in_({row.host_id for row in batch}))
                copies.mark_stale(connection)
            if settling:
                homes = ((row.id, leases.host_id(url_identity.authority(row.url))) for row in settling)
                connection.execute(
                    _BY_KEY, [{"key": key, "via": None, "due_at": None, "host_id": home} for key, home in homes]
                )
                sightings = discovery.Sightings(admission, (Found(row.url, row.depth) for row in settling))
                discovery.discovery_for(database).store(connection, sightings)
                parts.touch(connection, [row.id for row in settling])


def _is_a_page_in_scope(admission: Admission, url: str, via: str) -> bool:
    is_inside = url.startswith((f"{via}?", f"{via}&"))
    return not is_inside and not records.is_resolver(url) and admission.refusal(Found(url)) is None
