"""Sitemaps (XML, index and plain text) and feeds (RSS, Atom and JSON), read for the URLs that they list."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pipelines import urls
from pipelines.extractors.content import MAX_LISTED, Content, Source, UnreadableError
from pipelines.extractors.dates import parse_date
from pipelines.extractors.decoding import child_texts, decode, name, parse_xml
from pipelines.extractors.lines import label
from pipelines.model import Listed

_URL_LINE = re.compile(r"(?:^|(?<=\r))[ \t]*(https?://[^\r\n\t]+)", re.M | re.I)

SITEMAP = "application/sitemap+xml"
JSON_FEED = "application/feed+json"
TYPES = (
    SITEMAP,
    "application/rss+xml",
    "application/x-rss+xml",
    "application/atom+xml",
    "application/rdf+xml",
    JSON_FEED,
)
_DATES = ("updated", "modified", "pubdate", "published", "date", "issued")
_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"


def read(source: Source) -> Content:
    if source.media_type == SITEMAP:
        return _listing(source.media_type, _sitemap_entries(source))
    return _read_feed(source)


def is_url_list(source: Source) -> bool:
    """Scripts that print such a list often leave the type at its default, HTML."""
    return source.media_type == "text/plain" or source.body[:100].lstrip(b"\xef\xbb\xbf \r\n").startswith(b"http")


def read_url_list(source: Source) -> Content:
    text, _ = decode(source.url, source.body, source.content_type, markup=False)
    found = (urls.normalise(line[1]) for line in _URL_LINE.finditer(text))
    return _listing("text/plain", (Listed(url) for url in found if url))


def _listing(media_type: str, entries: Iterable[Listed], title: str = "") -> Content:
    first = list(islice(entries, MAX_LISTED + 1))
    distinct: dict[str, Listed] = {}
    for entry in first[:MAX_LISTED]:
        distinct.setdefault(entry.url, entry)
    cut = f"entries beyond {MAX_LISTED:,}" if len(first) > MAX_LISTED else None
    return Content(content_type=media_type, title=title, listed=tuple(distinct.values()), cut=cut)


def _sitemap_entries(source: Source) -> Iterator[Listed]:
    root = parse_xml(source)
    is_index = name(root) == "sitemapindex"
    for entry in root:
        if (kind := name(entry)) in ("url", "sitemap"):
            fields = child_texts(entry)
            location = fields.get("loc") or (entry.text or "").strip()
            if location and (url := urls.resolve(source.url, location)):
                date = fields.get("lastmod") or entry.findtext("{*}news/{*}publication_date")
                yield Listed(url, parse_date(date), is_index or kind == "sitemap")


def _read_feed(source: Source) -> Content:
    if source.media_type == JSON_FEED:
        return _read_json(source)
    root = parse_xml(source)
    if name(root) not in ("rss", "rdf", "feed", "entry"):
        raise UnreadableError("not a feed")
    title = root.findtext("{*}title") or root.findtext("{*}channel/{*}title")
    return _listing(source.media_type, _feed_entries(source.url, root), label(title))


def _feed_entries(feed_url: str, root: Any) -> Iterator[Listed]:
    for entry in root.iter("{*}item", "{*}entry"):
        link, address = _page_link(entry)
        if address and (url := urls.resolve(_base(feed_url, link), address)):
            fields = child_texts(entry)
            yield Listed(url, next(filter(None, (parse_date(fields.get(field)) for field in _DATES)), None))


def _page_link(entry: Any) -> tuple[Any, str]:
    links = [link for link in entry.iterchildren("{*}link") if link.get("rel", "alternate").endswith("alternate")]
    for link in sorted(links, key=lambda link: ("html" not in link.get("type", ""), "type" in link.attrib)):
        if address := (link.get("href") or link.text or "").strip():
            return link, address
    # Without a link, an RSS guid is the page's address unless it says otherwise.
    guid = entry.find("{*}guid")
    if guid is not None and guid.get("isPermaLink", "true").lower() == "true":
        address = (guid.text or "").strip()
    else:
        address = next((value for key, value in entry.items() if key.endswith("}about")), "")
    return entry, address if address.startswith(urls.SCHEMES) else ""


def _base(url: str, element: Any) -> str:
    for node in (*reversed(list(element.iterancestors())), element):
        if base := node.get(_XML_BASE):
            url = urls.resolve(url, base) or url
    return url


def _read_json(source: Source) -> Content:
    try:
        feed = json.loads(decode(source.url, source.body, source.content_type, markup=False)[0])
    except (ValueError, RecursionError):
        raise UnreadableError("damaged JSON feed") from None
    if not isinstance(feed, dict) or not isinstance(feed.get("items"), list):
        raise UnreadableError("not a feed")
    entries = (
        Listed(url, parse_date(_string(item, "date_modified") or _string(item, "date_published")))
        for item in feed["items"]
        if (url := _json_url(source.url, item))
    )
    return _listing(source.media_type, entries, label(_string(feed, "title")))


def _json_url(feed_url: str, item: object) -> str | None:
    address = _string(item, "url")
    return urls.resolve(feed_url, address) if address else urls.normalise(_string(item, "id"))


def _string(item: object, key: str) -> str:
    value = item.get(key) if isinstance(item, dict) else None
    return value.encode("utf-8", "replace").decode() if isinstance(value, str) else ""
