"""A page's outlinks as one row: a row for each link would cost more than all the rest of a commit."""

import struct
from collections.abc import Sequence
from typing import Any

from engine.frontier.database import Row
from engine.model import Link, LinkKind


def pack(source: int, links: Sequence[Link], keys: Sequence[int]) -> dict[str, Any]:
    _, texts, kinds = zip(*links, strict=True) if links else ((), (), ())
    return {
        "id": source,
        "targets": struct.pack(f"<{len(keys)}q", *keys),
        "kinds": bytes(kinds),
        "texts": "\0".join(texts).encode(errors="replace"),
    }


def targets(row: Row) -> tuple[int, ...]:
    return struct.unpack(f"<{len(row.kinds)}q", row.targets)


def texts(row: Row) -> list[str]:
    return str(row.texts, "utf-8").split("\0") if row.kinds else []


def followed(row: Row) -> list[int]:
    return [target for target, kind in zip(targets(row), row.kinds, strict=True) if kind == LinkKind.FOLLOW]
