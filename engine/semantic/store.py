"""The index of vectors. It stands apart from the pages, under their ids, so that rewriting a page costs no embedding.

It decides nothing about who may see a page: every search asks the index of pages for that.
"""

from engine.index import bulk, reading, schema
from engine.index.bulk import BulkWriter
from engine.index.cluster import Cluster

_MOST_PASSAGES = 100  # The limit of PARDOSA_SEMANTIC_PASSAGES, which may have been higher when a page was embedded.


def largest(dimensions: int) -> int:
    """A bound on the bytes of one document: a byte for each number, in base64, and the other fields."""
    return _MOST_PASSAGES * dimensions * 4 // 3 + 1000


def alias(cluster: Cluster) -> str:
    return f"{cluster.index}-vectors"


def ensure(cluster: Cluster) -> schema.Index:
    # With one shard, sequence numbers tell a reader what is new.
    return schema.ensure_one(cluster, alias(cluster), "vectors", shards=1)


def drop_orphans(writer: BulkWriter) -> None:
    """Deletes the vectors of pages that were removed, or folded into others."""
    cluster, vectors = writer.cluster, alias(writer.cluster)
    if schema.behind(cluster, vectors) is None:
        return
    reading.refresh(cluster, vectors)
    for hits in reading.scan(cluster, vectors, False):
        ids = [hit["_id"] for hit in hits]
        pages = {page["_id"] for page in reading.documents(cluster, cluster.index, ids, fields=False)}
        writer.write([bulk.delete_id(vectors, orphan) for orphan in ids if orphan not in pages])
    reading.refresh(cluster, vectors)
