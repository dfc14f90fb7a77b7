"""The judged query sets, the measures, and a collection of abstracts as a web site."""

import argparse
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from engine.config import Config
from pipelines.urls import host

KNOWN_ITEM_SITES = ("sqlite", "python")
VISITOR_SETS = ("homes", "titles", "tasks", "typos")
COLLECTIONS = ("cranfield", "cacm", "scifact")
DEPTH = 10
_LINKS_PER_LIST = 500


class Query(NamedTuple):
    text: str
    grades: dict[str, int]  # By URL path.
    host: str | None = None  # Only pages on this host count.
    pattern: str | None = None  # In place of the grades, a regular expression for the right URL.

    def gain(self, url: str) -> int:
        if self.pattern:
            return int(bool(re.search(self.pattern, url)))
        parts = urlsplit(url)
        return self.grades.get(parts.path, 0) if self.host in (None, parts.hostname) else 0

    def gains(self, urls: Sequence[str]) -> list[int]:
        return list(map(self.gain, urls[:DEPTH]))


class JudgedSet(NamedTuple):
    name: str
    web: str  # The pages that it is asked of.
    queries: list[Query]
    match: Literal["all", "any"] = "all"


Measure = Callable[[Query, Sequence[str]], float]


def reciprocal_rank(query: Query, urls: Sequence[str]) -> float:
    return next((1 / rank for rank, gain in enumerate(query.gains(urls), start=1) if gain), 0)


def ndcg(query: Query, urls: Sequence[str]) -> float:
    """With linear gains, as trec_eval has it."""
    return _discounted(query.gains(urls)) / best_gain(query)


def best_gain(query: Query) -> float:
    return _discounted(sorted(query.grades.values(), reverse=True)[:DEPTH])


def _discounted(gains: Sequence[int]) -> float:
    return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains))


def add_web_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=Path, required=True, help="the seeds that `docweb serve` prints")
    parser.add_argument("--campus", type=Path, help="the seeds that `campus seeds` prints, if the campus is up")


def index_name(base: Config, web: str) -> str:
    return f"{base.elasticsearch_index}-relevance-{web}"


def all_sets(shared: Path, seeds: Path, campus: Path | None) -> list[JudgedSet]:
    lines = (shared / "docweb/sites.tsv").read_text().splitlines()
    names = [line.split()[0] for line in lines if not line.startswith("#")]
    hosts = dict(zip(names, dict.fromkeys(map(host, seeds.read_text().split())), strict=True))
    found = [JudgedSet(site, "docweb", known_items(shared, site, hosts[site])) for site in KNOWN_ITEM_SITES]
    found += [JudgedSet(name, "docweb", visitor_queries(shared, name, hosts)) for name in VISITOR_SETS]
    if campus:
        rows = (line.split("\t") for line in (shared / "campus/queries.tsv").read_text().splitlines())
        found.append(JudgedSet("campus", "campus", [Query(text, {}, pattern=right) for _, text, right in rows]))
    return found + [JudgedSet(name, name, questions(shared, name), "any") for name in COLLECTIONS]


def visitor_queries(shared: Path, name: str, hosts: Mapping[str, str]) -> list[Query]:
    rows = _rows(shared / f"data/visitor-queries/{name}.jsonl")
    return [Query(row["text"], dict.fromkeys(row["pages"], 1), hosts.get(row["site"])) for row in rows]


def known_items(shared: Path, site: str, host: str) -> list[Query]:
    rows = _rows(shared / f"data/known-item/{site}.jsonl")
    return [Query(row["text"], dict.fromkeys(row["pages"], 1), host) for row in rows]


def questions(shared: Path, collection: str) -> list[Query]:
    grades: dict[str, dict[str, int]] = defaultdict(dict)
    for line in (shared / f"data/{collection}/qrels.txt").read_text().splitlines():
        query, _, document, grade = line.split()
        if int(grade) > 0:
            grades[query][f"/{document}.html"] = int(grade)
    rows = _rows(shared / f"data/{collection}/queries.jsonl")
    return [Query(row["text"], grades[row["id"]]) for row in rows if row["id"] in grades]


def site_pages(shared: Path, collection: str) -> dict[str, str]:
    """A page for each document, with its authors, keywords and citations. The lists that lead to them are noindex."""
    documents = _rows(shared / f"data/{collection}/docs.jsonl")
    pages = {f"/{document['id']}.html": _document_page(document) for document in documents}
    paths = list(pages)
    lists = {f"/list/{n}": paths[n : n + _LINKS_PER_LIST] for n in range(0, len(paths), _LINKS_PER_LIST)}
    noindex = '<!doctype html><meta name="robots" content="noindex">'
    return pages | {path: noindex + _links(targets) for path, targets in (lists | {"/": list(lists)}).items()}


def _document_page(document: dict[str, Any]) -> str:
    title = escape(document["title"])
    meta = {"author": "; ".join(document.get("authors", ())), "keywords": document.get("keywords", "")}
    head = "".join(f'<meta name="{name}" content="{escape(value)}">' for name, value in meta.items() if value)
    cited = _links([f"/{other}.html" for other in document.get("links", ())])
    body = f"<h1>{title}</h1><p>{escape(document['text'])}</p>{cited}"
    return f'<!doctype html><html lang="en"><head><title>{title}</title>{head}</head><body>{body}</body></html>'


def _links(paths: Sequence[str]) -> str:
    """Without text, so that the benchmark gives the ranking no words that the collection did not."""
    return "".join(f'<a href="{path}"></a>' for path in paths)


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]
