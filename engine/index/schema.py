"""Users and the crawl name an alias. Behind it stands exactly one index, with a mapping that Pardosa wrote."""

import re
import secrets
from functools import cache
from typing import NamedTuple

from engine.errors import PardosaError
from engine.index.cluster import Cluster, ClusterError, Json
from engine.index.stored_form import linked_alias
from es_mappings import definition


class Index(NamedTuple):
    name: str
    uuid: str
    version: int


class NewerIndexError(PardosaError):
    """This code would drop what it does not know of each document that it rewrote."""


def aliases(cluster: Cluster) -> dict[str, str]:
    """The indices that every crawl has, by the name of their definition."""
    return {"web": cluster.index, "linked": linked_alias(cluster.index)}


def ensure(cluster: Cluster) -> Index:
    """Creates whichever of the two indices is missing, and returns the one of pages."""
    pages, _ = (ensure_one(cluster, alias, kind) for kind, alias in aliases(cluster).items())
    return pages


def behind(cluster: Cluster, alias: str, timeout: float | None = None) -> Index | None:
    reply = cluster.request("GET", f"/{alias}", allow=[404], timeout=timeout)
    if "error" in reply or not reply:
        return None
    name, found = next(iter(reply.items()))
    meta = found["mappings"].get("_meta", {})
    if len(reply) > 1 or name == alias or meta.get("pardosa") not in ("web", "linked", "vectors"):
        raise PardosaError(f"the index {alias} was not made by Pardosa. Choose another name with ELASTICSEARCH_INDEX")
    if meta["version"] > (known := current_version(meta["pardosa"])):
        raise NewerIndexError(
            f"the index {alias} was made by a newer Pardosa: its mapping is version {meta['version']}, and this one "
            f"knows {known}. Upgrade Pardosa here, or choose another index with ELASTICSEARCH_INDEX"
        )
    # Serverless may leave its own uuid out of the settings that it shows.
    return Index(name, found.get("settings", {}).get("index", {}).get("uuid") or meta.get("id", name), meta["version"])


@cache
def current_version(kind: str) -> int:
    return int(definition(kind)["mappings"]["_meta"]["version"])


def ensure_one(cluster: Cluster, alias: str, kind: str, shards: int | None = None) -> Index:
    if (index := behind(cluster, alias)) is None:
        name = f"{alias}-v{current_version(kind)}"
        try:
            create(cluster, name, alias, kind, shards)
        except ClusterError as error:
            if error.kind != "resource_already_exists_exception":
                raise
            cluster.request("PUT", f"/{name}/_alias/{alias}")  # Another command made it, or it lost its alias.
        return ensure_one(cluster, alias, kind, shards)
    return index


def create(cluster: Cluster, name: str, alias: str, kind: str, shards: int | None = None) -> None:
    """With the operator's numbers of shards and replicas, and less the tuning that a hosted cluster forbids."""
    body: Json = definition(kind) | {"aliases": {alias: {}}}
    body["mappings"]["_meta"]["id"] = secrets.token_hex(8)
    settings = body["settings"] | {"number_of_shards": shards or cluster.shards}
    if cluster.replicas is not None:
        del settings["auto_expand_replicas"]
        settings["number_of_replicas"] = cluster.replicas
    while True:
        try:
            cluster.request("PUT", f"/{name}", body | {"settings": settings})
            return
        except ClusterError as error:
            if error.status != 400 or (allowed := _conceded(settings, str(error))) == settings:
                raise
            settings = allowed


def _conceded(settings: Json, refusal: str) -> Json:
    """The refusal says what the cluster wants. Asking it beforehand would take privileges that a crawler lacks."""
    if zones := re.search(r"multiple of total awareness attributes \[(\d+)\]", refusal):
        if "number_of_replicas" in settings:
            raise PardosaError(f"the cluster keeps a copy in each zone. Set ELASTICSEARCH_REPLICAS={int(zones[1]) - 1}")
        return settings | {"auto_expand_replicas": f"0-{int(zones[1]) - 1}"}
    named = re.findall(r"\bindex\.([\w.]+)", refusal)
    return {name: value for name, value in settings.items() if name not in named}
