"""Copies the index to a new one and moves the alias. Until that one step the old index is whole and in use.

A running crawl may go on writing pages: versions let the newer copy win whichever way the two race. Deletes and
rewrites wait, since this holds their lock.
"""

import re
import secrets
import time
from collections.abc import Callable, Iterator
from functools import partial

from engine.errors import PardosaError
from engine.frontier.database import chunks
from engine.index import bulk, reading, schema
from engine.index.cluster import Cluster, Json
from engine.index.documents import from_source, linked_alias, linked_source, to_source
from engine.upkeep.overlap import overlapped
from engine.upkeep.stores import UPKEEP, Stores
from es_mappings import definition

_BATCH = 200
_SAY_SECONDS = 10.0


def reindex(stores: Stores) -> tuple[str, int]:
    """Returns the new index's name and its number of pages."""
    alias = stores.cluster.index
    with stores.database.exclusive(UPKEEP):
        if schema.behind(stores.cluster, alias) is None:
            raise PardosaError(f"there is no index {alias} yet. A crawl creates it")
        schema.ensure(stores.cluster)
        name = _move(stores, alias, definition("web"), lambda source: to_source(from_source(source)))
        _move(stores, linked_alias(alias), definition("linked"), _linked_again)
    return name, reading.count(stores.cluster, alias)


def _move(stores: Stores, alias: str, body: Json, convert: Callable[[Json], Json]) -> str:
    cluster = stores.cluster
    (old,) = cluster.request("GET", f"/_alias/{alias}")
    for leftover in _leftovers(cluster, alias, old):
        # Only an index that the alias has just left can hold a page that the current one lacks.
        if f"{alias}-leaving" in cluster.request("GET", f"/{leftover}/_alias")[leftover]["aliases"]:
            _copy_newer(stores, leftover, alias, convert)
        cluster.request("DELETE", f"/{leftover}")
    new, draft = f"{alias}-v{schema.version_of(body)}-{secrets.token_hex(4)}", f"{alias}-coming"
    cluster.request("PUT", f"/{new}", schema.sized(cluster, body) | {"aliases": {draft: {}}})
    for _ in range(2):  # The second round brings what was crawled during the first.
        _copy_newer(stores, old, draft, convert)
    moves = [("remove", old, alias), ("add", old, f"{alias}-leaving"), ("remove", new, draft), ("add", new, alias)]
    cluster.request(
        "POST", "/_aliases", {"actions": [{verb: {"index": at, "alias": name}} for verb, at, name in moves]}
    )
    time.sleep(1)  # For a bulk request that was already on its way to the old index.
    _copy_newer(stores, old, alias, convert)
    cluster.request("DELETE", f"/{old}")
    return new


def _copy_newer(stores: Stores, source: str, target: str, convert: Callable[[Json], Json]) -> None:
    def copy(ids: list[str]) -> int:
        found = reading.documents(stores.cluster, source, ids)
        items = [bulk.put_source(target, each["_id"], convert(each["_source"]), each["_version"]) for each in found]
        for document, answer in zip(found, stores.writer.write(items), strict=True):
            if answer.refusal:
                url = document["_source"]["url"]
                raise PardosaError(f"the new mapping refuses {url} ({answer.refusal}). The old index is kept")
        return len(items)

    copied, said_at = 0, time.monotonic()
    batches = chunks(_newer(stores.cluster, source, target), _BATCH)
    for count in overlapped(stores, (partial(copy, ids) for ids in batches)):
        copied += count
        if time.monotonic() - said_at > _SAY_SECONDS:
            stores.say(f"Copied {copied:,} documents ...")
            said_at = time.monotonic()
    reading.refresh(stores.cluster, target)


def _newer(cluster: Cluster, source: str, target: str) -> Iterator[str]:
    reading.refresh(cluster, source)
    for hits in reading.scan(cluster, source, False):
        there = reading.documents(cluster, target, [hit["_id"] for hit in hits], fields=False)
        versions = {document["_id"]: document["_version"] for document in there}
        yield from (hit["_id"] for hit in hits if hit["_version"] > versions.get(hit["_id"], 0))


def _leftovers(cluster: Cluster, alias: str, current: str) -> list[str]:
    """What an interrupted reindex has left."""
    ours = re.compile(rf"{re.escape(alias)}-v\d+(-[0-9a-f]{{8}})?")
    marks = {f"{alias}-coming", f"{alias}-leaving"}
    found = cluster.request("GET", f"/{alias}-v*/_alias")
    return [
        name for name, it in found.items() if name != current and ours.fullmatch(name) and marks & it["aliases"].keys()
    ]


def _linked_again(source: Json) -> Json:
    return linked_source(
        source["url"], source["anchors"], source["rank"], image=source["image"], private=source["private"]
    )
