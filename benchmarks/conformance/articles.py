"""Zyte's article extraction benchmark: python -m benchmarks.conformance.articles --shared PATH

The article is the text that the summary and first lines are taken from. None of these pages is spam or a wall.
"""

import gzip
import json
import re
import sys
from collections import Counter
from statistics import fmean

from benchmarks import rig
from pipelines.extractors.formats import extract
from pipelines.extractors.spam import spam_reasons
from pipelines.extractors.walls import notice_in

TARGET = 0.95


def shingles(text: str) -> Counter[tuple[str, ...]]:
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[at : at + 4]) for at in range(max(1, len(words) - 3) if words else 0))


def score(pairs: list[tuple[str, str]]) -> tuple[float, float, float]:
    """F1, precision and recall of (found, true) texts, by the benchmark's own method."""
    counted = [(shingles(found), shingles(true)) for found, true in pairs]
    precision = fmean((found & true).total() / found.total() for found, true in counted if found)
    recall = fmean((found & true).total() / true.total() for found, true in counted if true)
    return 2 * precision * recall / (precision + recall), precision, recall


def main() -> int:
    folder = rig.options(__doc__).parse_args().shared / "data" / "article-extraction"
    articles, bodies, accused = [], [], []
    for name, truth in json.loads((folder / "ground-truth.json").read_bytes()).items():
        page = gzip.decompress((folder / "html" / f"{name}.html.gz").read_bytes())
        content = extract(truth["url"], page, "text/html; charset=utf-8")
        articles.append(("\n".join(content.article or content.lines), truth["articleBody"]))
        bodies.append(("\n".join(content.lines), truth["articleBody"]))
        if spam_reasons(content) or notice_in(content):
            accused.append(truth["url"])
    f1, precision, recall = score(articles)
    print(f"articles: F1 {f1:.3f} (precision {precision:.3f}, recall {recall:.3f}) on {len(articles)} pages")
    print(f"body: recall {score(bodies)[2]:.3f}")
    print(f"taken for spam or a wall: {len(accused)}", *accused)
    return f1 < TARGET or bool(accused)


if __name__ == "__main__":
    sys.exit(main())
