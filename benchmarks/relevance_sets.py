"""The judged query sets, the measures, and a collection of abstracts as a web site."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

KNOWN_ITEM_SITES = ("sqlite", "python")
COLLECTIONS = ("cranfield", "cacm", "scifact")
DEPTH = 10
_LINKS_PER_LIST = 500


class Query(NamedTuple):
    text: str
    grades: dict[str, int]  # By URL path.
    host: str | None = None  # Only pages on this host count.

    def gains(self, urls: Sequence[str]) -> list[int]:
        parts = map(urlsplit, urls[:DEPTH])
        return [self.grades.get(url.path, 0) if self.host in (None, url.hostname) else 0 for url in parts]


Measure = Callable[[Query, Sequence[str]], float]


def reciprocal_rank(query: Query, urls: Sequence[str]) -> float:
    return next((1 / rank for rank, gain in enumerate(query.gains(urls), start=1) if gain), 0)


def ndcg(query: Query, urls: Sequence[str]) -> float:
    """With linear gains, as trec_eval has it."""
    ideal = sorted(query.grades.values(), reverse=True)[:DEPTH]
    found, best = (sum(g / math.log2(rank + 2) for rank, g in enumerate(gains)) for gains in (query.gains(urls), ideal))
    return found / best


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
