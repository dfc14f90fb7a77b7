"""Real sitemaps and feeds: python -m benchmarks.conformance.listings --shared PATH

Each file is read under the headers that servers send. A feed must give the pages that feed-rs found in it, and a
sitemap those that a plain search of its text finds.
"""

import gzip
import json
import re
import sys
from html import unescape
from pathlib import Path

import feedparser

from benchmarks import rig
from pipelines import urls
from pipelines.extractors.content import UnreadableError
from pipelines.extractors.formats import extract

_URL = "https://example.org/feed"
_HEADERS = ("", "application/xml", "text/plain", "text/html; charset=utf-8", "application/octet-stream")


def feed_pages(path: Path) -> list[list[str]]:
    """For each entry that links to a page, the addresses that would do."""
    entries = json.loads(path.with_suffix(".serde.json").read_bytes())["entries"]
    links = ([link["href"] for link in entry["links"] if link.get("rel") in (None, "alternate")] for entry in entries)
    return [addresses for addresses in links if addresses]


def sitemap_pages(path: Path) -> list[list[str]]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    text = data.decode("utf-8-sig")
    if "<" not in text:
        return [[line] for line in text.split() if line.startswith("http")]
    found = re.findall(
        r"<(?:(?!image|video)\w+:)?(?:loc|sitemap)>\s*(?:<!\[CDATA\[)?([^<\s][^<]*?)(?:\]\]>)?\s*</", text
    )
    if found:
        return [[unescape(url)] for url in found if url]
    return [[entry.link] for entry in feedparser.parse(data).entries if "link" in entry]


def faults(path: Path, pages: list[list[str]], *, exact: bool) -> list[str]:
    wanted = [resolved for page in pages if (resolved := {urls.resolve(_URL, url) for url in page} - {None})]
    for header in _HEADERS:
        try:
            listed = extract(_URL, path.read_bytes(), header, listing=True).listed
        except UnreadableError as error:
            return [f"{path.name} as {header!r}: {error}"]
        found = {entry.url for entry in listed or ()}
        wrong = [page for page in wanted if page.isdisjoint(found)]
        if listed is None or wrong or (exact and found.difference(*wanted)):
            return [f"{path.name} as {header!r}: missing {wrong[:2]}, extra {sorted(found.difference(*wanted))[:2]}"]
    return []


def main() -> int:
    data = rig.options(__doc__).parse_args().shared / "data"
    feeds = [path for path in sorted(data.glob("feeds/*/*")) if not path.name.endswith(".serde.json")]
    sitemaps = [path for path in sorted(data.glob("sitemaps/**/*.*")) if path.suffix != ".md"]
    failed = [fault for path in feeds for fault in faults(path, feed_pages(path), exact=False)]
    failed += [fault for path in sitemaps for fault in faults(path, sitemap_pages(path), exact=True)]
    for fault in failed:
        print(f"FAILED {fault}")
    print(f"listings: {len(feeds)} feeds and {len(sitemaps)} sitemaps, {len(failed)} failed")
    return bool(failed) or not feeds or not sitemaps


if __name__ == "__main__":
    sys.exit(main())
