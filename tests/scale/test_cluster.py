import pytest

from benchmarks.rig import free_port
from engine.index import reading
from engine.index.cluster import Cluster, ClusterDownError
from tests.support.commands import crawl
from tests.support.proxy import Relay
from tests.support.sites import hub


def test_requests_pass_from_a_failing_node_to_the_next(serve, indexed, server_url, config, cluster):
    site = serve(hub(5))
    with Relay(server_url) as unready, Relay(server_url) as dying, Relay(server_url) as sound:
        unready.fault = lambda path, body: 503
        dying.fault = lambda path, body: "lose reply" if "_bulk" in path else None
        servers = [f"http://127.0.0.1:{free_port()}", unready.url, dying.url, sound.url]
        done = crawl(
            site.url, ELASTICSEARCH_SERVERS=",".join(servers), ELASTICSEARCH_SHARDS=3, ELASTICSEARCH_REPLICAS=2
        )
        assert ("Waiting" in done.stderr, len(dying.bulks), len(indexed(site))) == (False, 1, 6)
        dying.fault = lambda path, body: "lose reply" if "/scroll" in path else None
        with pytest.raises(ClusterDownError, match="part of the index"):
            list(reading.scan(Cluster(config, [dying.url, sound.url]), cluster.index, False, size=2))
    (found,) = cluster.request("GET", f"/{cluster.index}/_settings").values()
    assert [found["settings"]["index"][f"number_of_{name}"] for name in ("shards", "replicas")] == ["3", "2"]
