"""Users and the crawl name an alias. Behind it stands exactly one index, with a mapping that Pardosa wrote."""

from typing import NamedTuple

from engine.errors import PardosaError
from engine.index.cluster import Cluster, ClusterError, Json
from engine.index.documents import linked_alias
from es_mappings import definition


class Index(NamedTuple):
    name: str
    uuid: str
    version: int


def ensure(cluster: Cluster) -> Index:
    """Creates whichever of the two indices is missing, and returns the one of pages."""
    pages = ensure_one(cluster, cluster.index, "web")
    ensure_one(cluster, linked_alias(cluster.index), "linked")
    return pages


def behind(cluster: Cluster, alias: str) -> Index | None:
    reply = cluster.request("GET", f"/{alias}", allow=[404])
    if "error" in reply or not reply:
        return None
    name, found = next(iter(reply.items()))
    meta = found["mappings"].get("_meta", {})
    if len(reply) > 1 or name == alias or "pardosa" not in meta:
        raise PardosaError(f"the index {alias} was not made by Pardosa. Choose another name with ELASTICSEARCH_INDEX")
    return Index(name, found["settings"]["index"]["uuid"], meta["version"])


def version_of(body: Json) -> int:
    return int(body["mappings"]["_meta"]["version"])


def sized(cluster: Cluster, body: Json, shards: int | None = None) -> Json:
    """The definition with the operator's numbers of shards and replicas."""
    settings = {name: value for name, value in body["settings"].items() if name != "auto_expand_replicas"}
    replicas = {"auto_expand_replicas": "0-1"} if cluster.replicas is None else {"number_of_replicas": cluster.replicas}
    return body | {"settings": settings | replicas | {"number_of_shards": shards or cluster.shards}}


def ensure_one(cluster: Cluster, alias: str, kind: str, shards: int | None = None) -> Index:
    body = definition(kind)
    if (index := behind(cluster, alias)) is None:
        name = f"{alias}-v{version_of(body)}"
        try:
            cluster.request("PUT", f"/{name}", sized(cluster, body, shards) | {"aliases": {alias: {}}})
        except ClusterError as error:
            if error.kind != "resource_already_exists_exception":
                raise
            cluster.request("PUT", f"/{name}/_alias/{alias}")  # Another command made it, or it lost its alias.
        return ensure_one(cluster, alias, kind, shards)
    return index
