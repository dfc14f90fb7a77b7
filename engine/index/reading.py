"""Reads documents back by URL, or all of them in turn. No reply holds more than `MAX_BYTES` of them, or else just one.

The cluster is first asked for the sizes that the documents were written with. One that has none is read alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from engine.index.bulk import MAX_BYTES, within_limit
from engine.index.cluster import Cluster, ClusterDownError, Json, describe
from engine.index.stored_form import from_source
from pipelines import urls
from pipelines.model import Record

Fields = Sequence[str] | bool
SIZE_FIELD = "source_bytes"
_MOST_AT_ONCE = 1000


def records(cluster: Cluster, addresses: Iterable[str]) -> dict[str, Record]:
    """The stored records of a few URLs. For many, `record_batches` also bounds this process's memory."""
    return {url: record for batch in record_batches(cluster, addresses) for url, record in batch.items()}


def record_batches(cluster: Cluster, addresses: Iterable[str]) -> Iterator[dict[str, Record]]:
    """The stored records, by URL. This sees writes that are not yet searchable."""
    # The whole source, since leaving out the derived fields would make the node parse it and write it again.
    for found in batches(cluster, cluster.index, map(urls.document_id, addresses)):
        yield {record.url: record for record in (from_source(document["_source"]) for document in found)}


def documents(cluster: Cluster, index: str, ids: Iterable[str], fields: Fields = True) -> Iterator[Json]:
    return chain.from_iterable(batches(cluster, index, ids, fields))


def batches(
    cluster: Cluster, index: str, ids: Iterable[str], fields: Fields = True, *, largest: int | None = None
) -> Iterator[list[Json]]:
    """The documents that exist. If the fields of none can pass `largest` bytes, their sizes need not be asked for."""
    wanted = f"_source={str(fields).lower()}" if isinstance(fields, bool) else f"_source_includes={','.join(fields)}"
    left = iter(ids)
    while chunk := list(islice(left, _at_once(largest))):
        is_bounded = largest or not fields or len(chunk) == 1
        for batch in [chunk] if is_bounded else within_limit(_sizes(cluster, index, chunk)):
            if found := _get(cluster, index, batch, wanted):
                yield found


def scan(
    cluster: Cluster,
    index: str,
    fields: Fields,
    size: int = _MOST_AT_ONCE,
    *,
    largest: int | None = None,
    **options: object,
) -> Iterator[list[Json]]:
    """Every hit, with its version, in batches of up to `size`. `largest` is as for `batches`."""
    if largest or not fields:
        yield from _scroll(cluster, index, {"size": min(size, _at_once(largest)), "_source": fields, **options})
    else:
        for hits in _scroll(cluster, index, {"size": size, "_source": False, **options}):
            yield from batches(cluster, index, [hit["_id"] for hit in hits], fields)


def refresh(cluster: Cluster, alias: str) -> None:
    cluster.request("POST", f"/{alias}/_refresh")


def count(cluster: Cluster, alias: str) -> int:
    return int(_whole(cluster.request("GET", f"/{alias}/_count"))["count"])


def _at_once(largest: int | None) -> int:
    return min(_MOST_AT_ONCE, MAX_BYTES // (largest or 1)) or 1


def _sizes(cluster: Cluster, index: str, ids: list[str]) -> Iterator[tuple[str, int]]:
    for document in _get(cluster, index, ids, f"_source=false&stored_fields={SIZE_FIELD}"):
        yield document["_id"], int(document.get("fields", {}).get(SIZE_FIELD, [MAX_BYTES])[0])


def _get(cluster: Cluster, index: str, ids: list[str], wanted: str) -> list[Json]:
    found = []
    for document in cluster.request("POST", f"/{index}/_mget?{wanted}", {"ids": ids})["docs"]:
        kind, reason = describe(document.get("error"))
        if kind and kind != "index_not_found_exception":
            raise ClusterDownError(f"cannot read from the index {index}: {reason}")
        if document.get("found"):
            found.append(document)
    return found


def _scroll(cluster: Cluster, index: str, body: Json) -> Iterator[list[Json]]:
    """Scroll is the one way to page that both server families share."""
    reply = cluster.request("POST", f"/{index}/_search?scroll=10m", {"sort": ["_doc"], "version": True, **body})
    left = reply["hits"]["total"]["value"]
    while hits := _whole(reply)["hits"]["hits"]:
        left -= len(hits)
        yield hits
        reply = cluster.request("POST", "/_search/scroll", {"scroll": "10m", "scroll_id": reply["_scroll_id"]})
    cluster.request("DELETE", "/_search/scroll", {"scroll_id": reply["_scroll_id"]}, allow=[404])
    if left > 0:  # A reply was lost, and the server that was asked in its place went on to the next page.
        raise ClusterDownError("part of the index did not answer")


def _whole(reply: Json) -> Json:
    """A partial answer would make stored pages look lost."""
    shards = reply["_shards"]
    if shards["successful"] < shards["total"] or reply.get("timed_out"):
        raise ClusterDownError("part of the index did not answer")
    return reply
