"""Sitemaps: XML lists, indexes of them, and plain lists of URLs."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from engine import urls
from engine.model import Listed
from pipelines.extractors import sniffing
from pipelines.extractors.content import Content
from pipelines.extractors.dates import parse_date
from pipelines.extractors.decoding import decode
from pipelines.extractors.limits import MAX_LISTED
from pipelines.extractors.source import Source
from pipelines.extractors.xml_tree import child_texts, name, parse_xml

TYPES = (sniffing.SITEMAP,)
_URL_LINE = re.compile(r"(?:^|(?<=\r))[ \t]*(https?://[^\r\n\t]+)", re.M | re.I)


def read(source: Source) -> Content:
    return listing(source.media_type, _entries(source))


def is_url_list(source: Source) -> bool:
    """Scripts that print such a list often leave the type at its default, HTML."""
    return source.media_type == "text/plain" or source.body[:100].lstrip(b"\xef\xbb\xbf \r\n").startswith(b"http")


def read_url_list(source: Source) -> Content:
    text, _ = decode(source.url, source.body, source.content_type, markup=False)
    found = (urls.normalise(line[1]) for line in _URL_LINE.finditer(text))
    return listing("text/plain", (Listed(url) for url in found if url))


def listing(media_type: str, entries: Iterable[Listed], title: str = "") -> Content:
    first = list(islice(entries, MAX_LISTED + 1))
    distinct: dict[str, Listed] = {}
    for entry in first[:MAX_LISTED]:
        distinct.setdefault(entry.url, entry)
    cut = f"entries beyond {MAX_LISTED:,}" if len(first) > MAX_LISTED else None
    return Content(content_type=media_type, title=title, listed=tuple(distinct.values()), cut=cut)


def _entries(source: Source) -> Iterator[Listed]:
    root = parse_xml(source)
    is_index = name(root) == "sitemapindex"
    for entry in root:
        if (kind := name(entry)) in ("url", "sitemap"):
            fields = child_texts(entry)
            location = fields.get("loc") or (entry.text or "").strip()
            if location and (url := urls.resolve(source.url, location)):
                date = fields.get("lastmod") or entry.findtext("{*}news/{*}publication_date")
                yield Listed(url, parse_date(date), is_index or kind == "sitemap")
