"""Guarantee 7: every request to the cluster, and every reply, has a bound in bytes."""

from datetime import UTC, datetime

import msgspec
import pytest

from engine.frontier.tables import facts, signals
from engine.index import bulk, reading, schema
from engine.index.cluster import Cluster
from engine.index.exporting import export
from engine.index.migration import reindex
from engine.index.stored_form import to_source
from engine.maintenance import post_crawl_pass
from engine.stores import Stores
from pipelines import urls
from pipelines.model import Record
from tests.support.commands import crawl
from tests.support.sites import Reply, page, prose

LIMIT = 100_000


@pytest.fixture
def traffic(monkeypatch):
    """Lowers the limit, and lists the size of each request and reply, with how many documents it could hold."""
    for module in (bulk, reading):
        monkeypatch.setattr(module, "MAX_BYTES", LIMIT)
    send, sizes = Cluster.request, []

    def measured(self, method, path, body=None, **options):
        reply = send(self, method, path, body, **options)
        documents = reply.get("docs") or reply.get("items") or reply.get("hits", {}).get("hits", [])
        sizes.append(
            (max(len(body) if isinstance(body, bytes) else 0, len(msgspec.json.encode(reply))), len(documents))
        )
        return reply

    monkeypatch.setattr(Cluster, "request", measured)
    return sizes


def assert_bounded(traffic):
    assert max(size for size, _ in traffic) > LIMIT / 2
    assert [(size, count) for size, count in traffic if size > 1.1 * LIMIT and count > 1] == []


def test_guarantee_7_reading_is_bounded_in_bytes_whatever_the_mix_of_sizes(cluster, traffic):
    schema.ensure(cluster)
    lengths = [10] * 40 + [3_000, 40_000, 3_000, 3_000, 10, 9_000, 9_000, 9_000] * 2
    records = [
        Record(
            url=f"http://a.example/{n}",
            host="a.example",
            scheme="http",
            content_type="text/plain",
            title="t",
            body=prose(n, words),
            fetched_at=datetime.now(UTC),
        )
        for n, words in enumerate(lengths)
    ]
    # The last few have no stored size, as in an index of the first mapping.
    items = [bulk.put(cluster.index, record) for record in records[:-3]]
    items += [
        bulk.put_source(cluster.index, urls.document_id(it.url), to_source(it) | {"source_bytes": None})
        for it in records[-3:]
    ]
    assert not any(map(any, bulk.BulkWriter(cluster).write(items)))
    bodies = {record.url: record.body for record in records}
    assert {url: record.body for url, record in reading.records(cluster, bodies).items()} == bodies
    reading.refresh(cluster, cluster.index)
    batches = list(reading.scan(cluster, cluster.index, ["url", "body"]))
    assert {hit["_source"]["url"]: hit["_source"]["body"] for hits in batches for hit in hits} == bodies
    assert max(map(len, batches)) >= 40
    assert_bounded(traffic)


def test_guarantee_7_the_passes_over_all_pages_are_bounded_in_bytes(config, cluster, serve, indexed, traffic, tmp_path):
    texts = {f"/f{n}.txt": prose(n // 2, 8_000) + f" edition{n}" for n in range(12)}
    files = {path: Reply(text, headers={"Content-Type": "text/plain"}) for path, text in texts.items()}
    site = serve(files | {"/": page("files", *texts)})
    crawl(site.url)
    before = indexed(site).keys()
    stores = Stores(config, print)
    stores.database.execute(signals.delete(), facts.delete())  # So that folding and the link pass start afresh.
    traffic.clear()
    assert post_crawl_pass(stores).total() >= len(before) - 1
    assert export(cluster, tmp_path / "pages.jsonl", "jsonl", private=True).total() == len(before)
    assert reindex(stores)[1] == len(before)
    assert_bounded(traffic)
