"""Compares the index of a disturbed crawl with that of an undisturbed one, field by field."""

from collections import defaultdict

from engine.index import reading
from engine.index.cluster import Cluster
from engine.index.documents import linked_alias

Snapshot = dict[str, dict[str, int]]


def snapshot(cluster: Cluster) -> Snapshot:
    """Each document's fields as hashes, but for the time of the fetch."""
    found = {}
    for alias, kind in ((cluster.index, "page"), (linked_alias(cluster.index), "link")):
        reading.refresh(cluster, alias)
        for hits in reading.scan(cluster, alias, True, size=200):
            for source in (hit["_source"] for hit in hits):
                fields = {name: hash(repr(value)) for name, value in source.items() if name != "fetched_at"}
                found[f"{kind} {source['url']}"] = fields
    return found


def differences(expected: Snapshot, found: Snapshot) -> dict[str, list[str]]:
    wrong = defaultdict(list, lost=sorted(expected.keys() - found.keys()), extra=sorted(found.keys() - expected.keys()))
    for key in sorted(expected.keys() & found.keys()):
        for name in {name for name, _ in expected[key].items() ^ found[key].items()}:
            wrong[f"other {name}"].append(key)
    return dict(wrong)
