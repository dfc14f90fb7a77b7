"""Reads documents back by URL, or all of them in turn."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from engine import urls
from engine.index.cluster import Cluster, ClusterDownError, Json, describe
from engine.index.documents import RECORD_FIELDS, from_source
from engine.model import Record


def records(cluster: Cluster, addresses: Iterable[str]) -> dict[str, Record]:
    """The stored records, by URL. This sees writes that are not yet searchable."""
    ids = [urls.document_id(address) for address in addresses]
    if not ids:
        return {}
    reply = cluster.request("POST", f"/{cluster.index}/_mget?_source_includes={','.join(RECORD_FIELDS)}", {"ids": ids})
    if failed := next((document for document in reply["docs"] if "error" in document), None):
        raise ClusterDownError(f"cannot read from the index {cluster.index}: {describe(failed['error'])[1]}")
    found = (from_source(document["_source"]) for document in reply["docs"] if document["found"])
    return {record.url: record for record in found}


def refresh(cluster: Cluster, alias: str) -> None:
    cluster.request("POST", f"/{alias}/_refresh")


def count(cluster: Cluster, alias: str) -> int:
    return int(_whole(cluster.request("GET", f"/{alias}/_count"))["count"])


def scan(cluster: Cluster, index: str, fields: Sequence[str] | bool, size: int = 1000) -> Iterator[list[Json]]:
    """Every hit, with its version. Scroll is the one way to page that both server families share."""
    body = {"size": size, "_source": fields, "sort": ["_doc"], "version": True}
    reply = cluster.request("POST", f"/{index}/_search?scroll=10m", body)
    while hits := _whole(reply)["hits"]["hits"]:
        yield hits
        reply = cluster.request("POST", "/_search/scroll", {"scroll": "10m", "scroll_id": reply["_scroll_id"]})
    cluster.request("DELETE", "/_search/scroll", {"scroll_id": reply["_scroll_id"]}, allow=[404])


def linking_to(cluster: Cluster, addresses: Sequence[str], limit: int) -> list[tuple[int, list[str]]]:
    """For each address, how many indexed pages link to it, and the first of them."""
    searches = (
        {"size": limit, "_source": ["url"], "track_total_hits": True, "query": {"term": {"links": address}}}
        for address in addresses
    )
    body = b"".join(b"{}\n" + msgspec.json.encode(search) + b"\n" for search in searches)
    replies = cluster.request("POST", f"/{cluster.index}/_msearch", body)["responses"] if body else []
    hits = (_whole(reply)["hits"] for reply in replies)
    return [(each["total"]["value"], sorted(hit["_source"]["url"] for hit in each["hits"])) for each in hits]


def _whole(reply: Json) -> Json:
    """A partial answer would make stored pages look lost."""
    if "error" in reply:
        raise ClusterDownError(f"cannot read from the index: {describe(reply['error'])[1]}")
    shards = reply["_shards"]
    if shards["successful"] < shards["total"] or reply.get("timed_out"):
        raise ClusterDownError("part of the index did not answer")
    return reply
