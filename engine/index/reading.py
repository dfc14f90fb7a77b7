"""Reads documents back by URL, or all of them in turn."""

from collections.abc import Iterable, Iterator, Sequence

from engine import urls
from engine.index.cluster import Cluster, ClusterDownError, Json, describe
from engine.index.documents import from_source
from engine.model import Record


def records(cluster: Cluster, addresses: Iterable[str]) -> dict[str, Record]:
    """The stored records, by URL. This sees writes that are not yet searchable."""
    # The whole source, since leaving out the derived fields would make the node parse it and write it again.
    found = documents(cluster, cluster.index, [urls.document_id(address) for address in addresses])
    return {record.url: record for record in (from_source(document["_source"]) for document in found)}


def documents(cluster: Cluster, index: str, ids: Sequence[str], fields: Sequence[str] | bool = True) -> list[Json]:
    if not ids:
        return []
    wanted = f"_source={str(fields).lower()}" if isinstance(fields, bool) else f"_source_includes={','.join(fields)}"
    found = []
    for document in cluster.request("POST", f"/{index}/_mget?{wanted}", {"ids": ids})["docs"]:
        kind, reason = describe(document.get("error"))
        if kind and kind != "index_not_found_exception":
            raise ClusterDownError(f"cannot read from the index {index}: {reason}")
        if document.get("found"):
            found.append(document)
    return found


def refresh(cluster: Cluster, alias: str) -> None:
    cluster.request("POST", f"/{alias}/_refresh")


def count(cluster: Cluster, alias: str) -> int:
    return int(_whole(cluster.request("GET", f"/{alias}/_count"))["count"])


def scan(
    cluster: Cluster, index: str, fields: Sequence[str] | bool, size: int = 1000, **options: object
) -> Iterator[list[Json]]:
    """Every hit, with its version. Scroll is the one way to page that both server families share."""
    body = {"size": size, "_source": fields, "sort": ["_doc"], "version": True, **options}
    reply = cluster.request("POST", f"/{index}/_search?scroll=10m", body)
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
