"""The stored search template, which gives Pardosa's ranking to whoever asks the cluster itself."""

from engine.index.cluster import Cluster, ClusterError


def store(cluster: Cluster, source: str) -> bool:
    """Stores it under the index's name. Returns False if the account may not, which costs the template alone."""
    path = f"/_scripts/{cluster.index}"
    try:
        if cluster.request("GET", path, allow=[404]).get("script", {}).get("source") != source:
            cluster.request("PUT", path, {"script": {"lang": "mustache", "source": source}})
    except ClusterError as error:
        if error.status != 403:
            raise
        return False
    return True
