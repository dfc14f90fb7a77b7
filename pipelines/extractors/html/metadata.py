"""What a page says about itself."""

import json
import re
from datetime import datetime
from html import unescape

from turbohtml import Document, Element, Namespace

from engine.model import Link, LinkKind
from pipelines.extractors import directives
from pipelines.extractors.dates import parse_date
from pipelines.extractors.html.links import Resolver
from pipelines.extractors.lines import as_keywords, label

_DESCRIPTIONS = ("description", "og:description", "dc.description", "dcterms.abstract", "twitter:description")
_KEYWORDS = ("keywords", "news_keywords", "citation_keywords", "dc.subject", "dcterms.subject", "article:tag")
_AUTHORS = ("author", "citation_author", "dc.creator", "dcterms.creator", "article:author")
_MODIFIED = ("article:modified_time", "og:updated_time", "dcterms.modified", "dc.date.modified", "last-modified")
_PUBLISHED = ("article:published_time", "datepublished", "dc.date", "dcterms.date", "date", "citation_publication_date")
_FEED_TYPES = frozenset({"application/rss+xml", "application/atom+xml", "application/feed+json", "application/rdf+xml"})
_REFRESH = re.compile(r"\s*(\d{1,9}|(?=\.))[\d.]*(?:[\s;,]+(?:url\s*=\s*)?(?:'([^']*)|\"([^\"]*)|(.*)))?", re.I | re.S)
_INSTANT = 1  # Seconds.


class Metadata:
    def __init__(self, document: Document, resolver: Resolver) -> None:
        self._document = document
        self._meta = _meta_values(document)
        self._linked_data = _linked_data(document)
        self.links: list[Link] = []
        self.canonical: str | None = None
        self.refresh: str | None = None
        self._read_link_elements(resolver)
        self._read_refresh(resolver)
        titles = (title.text for title in document.select("title") if title.namespace is Namespace.HTML)
        self.title = label(next(titles, "")) or label(self._first("og:title", "dc.title"))
        self.description = self._first(*_DESCRIPTIONS)
        self.directives = directives.from_headers(self._all("robots", "pardosa"))
        self.styles = [style.text for style in document.select("style")]
        self.author = label(self._author())
        self.modified_at = self._modified_at()
        root = document.root
        self.language = (root.attr("lang") or root.attr("xml:lang") if root else None) or (
            self._first("content-language", "dc.language", "og:locale") or None
        )

    @property
    def keywords(self) -> tuple[str, ...]:
        parts = re.split("[,;，、]", ",".join(self._all(*_KEYWORDS))[:10_000])
        return as_keywords(parts)

    def _all(self, *names: str) -> list[str]:
        return [value for name in names if name in self._meta for value in self._meta[name]]

    def _first(self, *names: str) -> str:
        return next(iter(self._all(*names)), "")

    def _read_link_elements(self, resolver: Resolver) -> None:
        for element in self._document.select("link"):
            relations = (element.attr("rel") or "").lower().split()
            if "canonical" in relations:
                # One in the body may have been put there by a commenter.
                if not self.canonical and element.attr("href") and element.closest("head"):
                    self.canonical = resolver.resolve(element.attr("href") or "")
            elif "alternate" in relations and (element.attr("type") or "").lower().strip() in _FEED_TYPES:
                url = resolver.resolve(element.attr("href") or "")
                if url and url != resolver.url:
                    self.links.append(Link(url, label(element.attr("title")), LinkKind.FEED))

    def _read_refresh(self, resolver: Resolver) -> None:
        if "refresh" not in self._meta:
            return
        for element in self._document.select("meta[http-equiv=refresh i]"):
            if not (match := _REFRESH.match(element.attr("content") or "")):
                continue
            target = resolver.resolve(match[2] or match[3] or match[4] or "")
            if not target or target == resolver.url:
                continue
            # Inside noscript it leads to a "please enable scripts" page, and the content is right here.
            if int(match[1] or 0) <= _INSTANT and not self.refresh and not element.closest("noscript"):
                self.refresh = target
            self.links.append(Link(target))

    def _author(self) -> str:
        for name in _AUTHORS:
            if people := [value for value in self._meta.get(name, ()) if "://" not in value]:
                return "; ".join(dict.fromkeys(people))
        for thing in self._linked_data:
            credited = thing.get("author")
            names = [one.get("name") if isinstance(one, dict) else one for one in _listed(credited)]
            if people := [unescape(name) for name in names if isinstance(name, str) and "://" not in name]:
                return "; ".join(people).encode("utf-8", "replace").decode()
        byline = self._document.select_one("a[rel~=author]") or self._document.select_one("span[itemprop=author]")
        return (byline.select_one("[itemprop=name]") or byline).text if byline else ""

    def _modified_at(self) -> datetime | None:
        dates: list[object] = [*self._all(*_MODIFIED, "datemodified")]
        dates += [thing.get("dateModified") for thing in self._linked_data]
        times = self._document.select("time")
        dates += [time.attr("datetime") for time in times if _is_marked(time, "dateModified", "updated")]
        dates += self._all(*_PUBLISHED)
        dates += [thing.get("datePublished") for thing in self._linked_data]
        dates += [time.attr("datetime") for time in times if _is_marked(time, "datePublished", "published")]
        return next(filter(None, (parse_date(date) for date in dates if isinstance(date, str))), None)


def _meta_values(document: Document) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for meta in document.select("meta"):
        name = meta.attr("name") or meta.attr("property") or meta.attr("http-equiv") or meta.attr("itemprop")
        if name and (value := (meta.attr("content") or "").strip()):
            values.setdefault(name.strip().lower(), []).append(value)
    return values


def _linked_data(document: Document) -> list[dict[str, object]]:
    things: list[object] = []
    for script in document.select("script"):
        if script.attr("type") == "application/ld+json":
            try:
                data = json.loads(script.text, strict=False)
            except (ValueError, RecursionError):
                continue
            things += _listed(data.get("@graph", data) if isinstance(data, dict) else data)
    return [thing for thing in things if isinstance(thing, dict)]


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _is_marked(time: Element, itemprop: str, class_name: str) -> bool:
    return time.attr("itemprop") == itemprop or time.has_class(class_name)
