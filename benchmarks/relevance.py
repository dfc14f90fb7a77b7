"""Relevance through the real crawl and the real search service, beside plain BM25 on the same pages.

    python -m benchmarks.relevance --shared PATH --seeds FILE

FILE holds the seeds that `docweb serve` prints. The weights were tuned on the first, third, fifth ... query of each
set, so the others are held out. The exit status is 1 if a mean misses its target.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Literal

from msgspec.structs import replace

from benchmarks import relevance_sets as sets
from benchmarks.web_server import served
from engine import config as configuration
from engine import urls
from engine.config import Config
from engine.index.cluster import Cluster, connect
from engine.query.tree import QueryError
from engine.search.model import SearchRequest
from engine.search.service import SearchService

Row = list[float]  # Tuned half, held-out half and all queries: first Pardosa's, then plain BM25's.
KNOWN_ITEM_TARGET = 0.80
COLLECTION_TARGET = 0.515


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shared", type=Path, required=True)
    parser.add_argument("--seeds", type=Path, required=True)
    parser.add_argument("--keep", action="store_true", help="keep the indices, and use any that were kept before")
    arguments = parser.parse_args()
    base = configuration.load()
    base = replace(base, elasticsearch_servers=base.elasticsearch_servers or tuple(connect(base, print).servers))
    print(f"{'':<12}{'Pardosa':>27}{'plain BM25':>27}\n{'':<12}" + f"{'tuned':>9}{'held out':>9}{'all':>9}" * 2)

    hosts = _docweb_hosts(arguments.shared, arguments.seeds)
    with _crawled(base, "docweb", str(arguments.seeds), arguments.keep) as config:
        rows = [
            _compare(site, config, sets.known_items(arguments.shared, site, hosts[site]), sets.reciprocal_rank, "all")
            for site in sets.KNOWN_ITEM_SITES
        ]
    known = _show("MRR@10", [fmean(column) for column in zip(*rows, strict=True)])

    rows = []
    for name in sets.COLLECTIONS:
        pages = sets.site_pages(arguments.shared, name)
        with served(pages.get) as seed, _crawled(base, name, seed, arguments.keep) as config:
            rows.append(_compare(name, config, sets.questions(arguments.shared, name), sets.ndcg, "any"))
    asked = _show("nDCG@10", [fmean(column) for column in zip(*rows, strict=True)])
    return int(known[2] < KNOWN_ITEM_TARGET or asked[2] < max(COLLECTION_TARGET, asked[5]))


def _docweb_hosts(shared: Path, seeds: Path) -> dict[str, str]:
    lines = (shared / "docweb/sites.tsv").read_text().splitlines()
    names = [line.split()[0] for line in lines if not line.startswith("#")]
    return dict(zip(names, dict.fromkeys(map(urls.host, seeds.read_text().split())), strict=True))


@contextmanager
def _crawled(base: Config, name: str, seeds: str, keep: bool) -> Iterator[Config]:
    config = replace(base, elasticsearch_index=f"{base.elasticsearch_index}-relevance-{name}")
    cluster = connect(config)
    if not (keep and _indices(cluster)):
        _delete(cluster)
        with tempfile.TemporaryDirectory() as home:
            fast = replace(config, pardosa_home=home, download_delay=0, concurrent_requests_per_domain=8)
            command = [sys.executable, "-m", "engine.commands", "crawl", seeds]
            subprocess.run(command, env=configuration.as_environment(fast), check=True, stdout=sys.stderr)
        _copy_for_plain_bm25(cluster)
    try:
        yield config
    finally:
        if not keep:
            _delete(cluster)


def _indices(cluster: Cluster) -> list[str]:
    return list(cluster.request("GET", f"/{cluster.index}-*/_alias"))


def _delete(cluster: Cluster) -> None:
    for index in _indices(cluster):
        cluster.request("DELETE", f"/{index}")


def _copy_for_plain_bm25(cluster: Cluster) -> None:
    text = {"type": "text", "analyzer": "english"}
    fields = {"title": text, "body": text, "boilerplate": {"type": "text", "index": False, "copy_to": "body"}}
    cluster.request("PUT", f"/{cluster.index}-plain", {"mappings": {"dynamic": False, "properties": fields}})
    source = {"index": cluster.index, "_source": ["url", *fields]}
    cluster.request("POST", "/_reindex?refresh=true", {"source": source, "dest": {"index": f"{cluster.index}-plain"}})


def _compare(
    name: str, config: Config, queries: Sequence[sets.Query], measure: sets.Measure, match: Literal["all", "any"]
) -> Row:
    cluster = connect(config)
    service = SearchService(cluster, config)

    def pardosa(text: str) -> list[str]:
        try:
            found = service.search(SearchRequest(text, n=sets.DEPTH, match=match, snippets=False))
        except QueryError:
            return []
        return [result.url for result in found.results]

    def plain(text: str) -> list[str]:
        query = {"multi_match": {"query": text, "fields": ["title", "body"]}}
        reply = cluster.request("POST", f"/{cluster.index}-plain/_search", {"query": query, "_source": ["url"]})
        return [hit["_source"]["url"] for hit in reply["hits"]["hits"]]

    row = []
    for engine in (pardosa, plain):
        scores = [measure(query, engine(query.text)) for query in queries]
        row += [fmean(scores[::2]), fmean(scores[1::2]), fmean(scores)]
    return _show(name, row)


def _show(name: str, row: Row) -> Row:
    print(f"{name:<12}" + "".join(f"{value:>9.3f}" for value in row), flush=True)
    return row


if __name__ == "__main__":
    sys.exit(main())
