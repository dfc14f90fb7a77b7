"""Relevance through the real crawl and the real search service, beside plain BM25 on the same pages.

    python -m benchmarks.relevance --shared PATH --seeds FILE [--meaning] [--keep]

FILE holds the seeds that `docweb serve` prints. The weights were tuned on the first, third, fifth ... query of each
set, so the others are held out. The exit status is 1 if a mean misses its target.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Literal

from msgspec.structs import replace

from benchmarks import relevance_sets as sets
from benchmarks import rig
from benchmarks.web_server import served
from engine import config as configuration
from engine import urls
from engine.config import Config
from engine.index.cluster import Cluster, connect
from engine.query.tree import QueryError
from engine.search.messages import SearchRequest
from engine.search.service import SearchService

Row = list[float]  # Tuned half, held-out half and all queries: Pardosa's, plain BM25's, then any with meaning.
KNOWN_ITEM_TARGET = 0.80
COLLECTION_TARGET = 0.515
MEANING_TARGET = 0.575
MEANING_EXTRA_MS = 25


def main() -> int:
    parser = rig.options(__doc__)
    parser.add_argument("--seeds", type=Path, required=True)
    parser.add_argument("--keep", action="store_true", help="keep the indices, and use any that were kept before")
    parser.add_argument("--meaning", action="store_true", help="also embed the pages, and search them by meaning")
    arguments = parser.parse_args()
    base = configuration.load()
    servers = base.elasticsearch_servers or tuple(connect(base, print).servers)
    base = replace(base, elasticsearch_servers=servers, pardosa_semantic=arguments.meaning)
    engines = ["Pardosa", "plain BM25", *["with meaning"] * arguments.meaning]
    print(" " * 12 + "".join(f"{name:>27}" for name in engines))
    print(" " * 12 + f"{'tuned':>9}{'held out':>9}{'all':>9}" * len(engines))

    hosts = _docweb_hosts(arguments.shared, arguments.seeds)
    items = {site: sets.known_items(arguments.shared, site, hosts[site]) for site in sets.KNOWN_ITEM_SITES}
    with _crawled(base, "docweb", str(arguments.seeds), arguments.keep) as config:
        rows = [_compare(site, config, queries, sets.reciprocal_rank, "all") for site, queries in items.items()]
        known = _show("MRR@10", [fmean(column) for column in zip(*rows, strict=True)])
        extra_ms = _extra_ms(config, [it.text for each in items.values() for it in each]) if arguments.meaning else 0

    rows = []
    for name in sets.COLLECTIONS:
        pages = sets.site_pages(arguments.shared, name)
        with served(pages.get) as seed, _crawled(base, name, seed, arguments.keep) as config:
            rows.append(_compare(name, config, sets.questions(arguments.shared, name), sets.ndcg, "any"))
    asked = _show("nDCG@10", [fmean(column) for column in zip(*rows, strict=True)])
    if arguments.meaning and (known[8] < known[2] or asked[8] < MEANING_TARGET or extra_ms > MEANING_EXTRA_MS):
        return 1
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
            _pardosa(replace(fast, pardosa_semantic=False), "crawl", seeds)
        _copy_for_plain_bm25(cluster)
    if config.pardosa_semantic:
        with tempfile.TemporaryDirectory() as home:
            _pardosa(replace(config, pardosa_home=home), "embed")  # Kept vectors are only checked.
    try:
        yield config
    finally:
        if not keep:
            _delete(cluster)


def _pardosa(config: Config, *arguments: str) -> None:
    command = [sys.executable, "-m", "engine.commands", *arguments]
    subprocess.run(command, env=configuration.as_environment(config), check=True, stdout=sys.stderr)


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
    by_words, *by_meaning = _services(config)

    def pardosa(service: SearchService, text: str) -> list[str]:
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
    engines: list[Callable[[str], list[str]]] = [partial(pardosa, by_words), plain]
    engines += [partial(pardosa, service) for service in by_meaning]
    for engine in engines:
        scores = [measure(query, engine(query.text)) for query in queries]
        row += [fmean(scores[::2]), fmean(scores[1::2]), fmean(scores)]
    return _show(name, row)


def _services(config: Config) -> list[SearchService]:
    """The one that goes by words alone, and the one with meaning if that is on."""
    switches = dict.fromkeys([False, config.pardosa_semantic])
    return [SearchService(connect(config), replace(config, pardosa_semantic=on)) for on in switches]


def _extra_ms(config: Config, texts: Sequence[str]) -> float:
    """Each query is timed both ways in turn, with snippets. Which way goes first alternates."""
    times: dict[SearchService, list[float]] = {service: [] for service in _services(config)}
    for number, text in enumerate(texts):
        for service in list(times)[:: 1 if number % 2 else -1]:
            started = time.perf_counter()
            with suppress(QueryError):
                service.search(SearchRequest(text))
            times[service].append(1000 * (time.perf_counter() - started))
    by_words, by_meaning = map(median, times.values())
    print(f"Median search: {by_words:.1f} ms by words, {by_meaning:.1f} ms with meaning", flush=True)
    return by_meaning - by_words


def _show(name: str, row: Row) -> Row:
    print(f"{name:<12}" + "".join(f"{value:>9.3f}" for value in row), flush=True)
    return row


if __name__ == "__main__":
    sys.exit(main())
