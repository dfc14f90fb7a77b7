"""A page's outlinks as one row: a row for each link would cost more than all the rest of a commit."""

import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql

from engine.frontier.database import Database, Row, chunks
from engine.frontier.tables import outlinks, urls
from engine.model import Link, LinkKind


class Holders(NamedTuple):
    total: int
    first: list[str]


def pack(source: int, links: Sequence[Link], keys: Sequence[int]) -> dict[str, Any]:
    return {
        "id": source,
        "targets": struct.pack(f"<{len(keys)}q", *keys),
        "kinds": bytes([link.kind for link in links]),
        "texts": "\0".join([link.text for link in links]).encode(errors="replace"),
    }


def targets(row: Row) -> tuple[int, ...]:
    return struct.unpack(f"<{len(row.kinds)}q", row.targets)


def texts(row: Row) -> list[str]:
    return str(row.texts, "utf-8").split("\0") if row.kinds else []


def followed(row: Row) -> list[int]:
    return [target for target, kind in zip(targets(row), row.kinds, strict=True) if kind == LinkKind.FOLLOW]


def holders(database: Database, ids: Collection[int], limit: int) -> dict[int, Holders]:
    """The pages that link to each of these URLs. It reads all stored links once, for one URL or many."""
    wanted = np.array(list(ids), np.int64)
    counts: Counter[int] = Counter()
    first: dict[int, list[int]] = defaultdict(list)
    for batch in database.scan(sql.select(outlinks.c.id, outlinks.c.targets)) if ids else ():
        linked = np.frombuffer(b"".join(row.targets for row in batch), "<i8")
        sources = np.repeat([row.id for row in batch], [len(row.targets) // 8 for row in batch])
        found = np.isin(linked, wanted)
        for source, target in sorted(set(zip(sources[found].tolist(), linked[found].tolist(), strict=True))):
            counts[target] += 1
            if counts[target] <= limit:
                first[target].append(source)
    names = addresses(database, {source for sources in first.values() for source in sources})
    return {key: Holders(counts[key], sorted(names[source] for source in first[key])) for key in counts}


def addresses(database: Database, ids: Collection[int]) -> dict[int, str]:
    query = sql.select(urls.c.id, urls.c.url)
    return {key: url for chunk in chunks(ids) for key, url in database.rows(query.where(urls.c.id.in_(chunk)))}
