"""Endless URL spaces. A URL is cut off only if its kind has stopped bringing anything new and so did its referrer.

So a finite list of dull pages is still read to its end, and a page that brings news reopens its kind.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote_plus

from engine import urls

BARREN_RUN = 40
# Pages that differ only in their numbers count as news down to this depth, which no real pagination needs.
NUMBERS_COUNT_TO_DEPTH = 500
_MAX_SEGMENTS = 40
_MAX_REMEMBERED = 20_000
_MAX_KINDS = 500

_REPEATS = re.compile(r"((?:/[^/]*[^/\d][^/]*){1,6}?)\1{3}(?=/|$)")
_DATE = re.compile(
    r"(?<!\d)[12]\d{3}[-/_.]?[01]?\d(?:[-/_.]?[0-3]?\d)?(?!\d)|[?&][\w-]*(?:year|month|week|day|date)[\w-]*=\d|calendar",
    re.IGNORECASE,
)
_TOKEN = r"(?=[\w-]*\d)(?=[\w-]*[a-zA-Z])[\w-]{16,}"
_SESSION = re.compile(rf"[?&;](\w*s(?:id|ess\w*)?|token)=[\w-]{{8,}}|[?&;](\w+)={_TOKEN}|/[0-9a-f]{{16,}}/", re.I)
_VARIABLE = re.compile(r"\d+")
_WORD = re.compile(r"\d[\d.,]*\d|\w+")
_CALENDAR_NUMBER = re.compile(r"\d{1,2}|[12]\d{3}")
_NUMBER = re.compile(r"\b\d+\b")


class Kind(NamedTuple):
    name: str
    generated: bool  # Such URLs are made by combination, so only a new word counts as news.


def malformed(url: str) -> str | None:
    """Why the URL alone shows a trap."""
    path = urls.path_and_query(url).partition("?")[0]
    segments = path.count("/")
    if segments > _MAX_SEGMENTS:
        return f"more than {_MAX_SEGMENTS} path segments"
    return "the path repeats itself" if segments >= 4 and _REPEATS.search(path) else None


def kind_of(url: str) -> Kind:
    address = urls.path_and_query(url)
    path, _, query = address.partition("?")
    if session := _SESSION.search(address):
        return Kind(f"URLs with a changing {session[1] or session[2] or 'path token'}", True)
    pattern = _VARIABLE.sub("N", path)[:200]
    if "&" in query or "," in unquote_plus(query):
        return Kind(f"{pattern}?…&…", True)
    if path.count("/") > 4:
        return Kind(f"/{pattern.split('/')[1]}/…/…/…/…", True)
    if query:
        pattern += f"?{query.partition('=')[0][:40]}=…"
    return Kind(pattern, bool(_DATE.search(address)))


class TrapWatch:
    """One host's count, for each kind of URL, of the pages in a row that brought nothing new."""

    def __init__(self, barren: dict[str, int] | None = None) -> None:
        self.barren = barren or {}
        self._seen: set[int] = set()

    def observe(self, url: str, depth: int, text: str, links: Iterable[str]) -> bool:
        """Counts a newly found page, and says whether it brought anything."""
        kind = kind_of(url)
        if kind.generated:
            echoed = set(_WORD.findall(unquote_plus(url).lower()))
            words = set(_WORD.findall(text.lower())) - echoed
            marks = {hash(word) for word in words if not _CALENDAR_NUMBER.fullmatch(word)}
            marks.update(hash(link) for link in links if not kind_of(link).generated)
        else:
            marks = {hash(_NUMBER.sub("", text) if depth > NUMBERS_COUNT_TO_DEPTH else text)}
            if marks <= self._seen:
                marks.update(hash(link) for link in links if kind_of(link) != kind)
        fertile = not marks <= self._seen
        if len(self._seen) > _MAX_REMEMBERED:
            self._seen.clear()
        self._seen |= marks
        run = self.barren.pop(kind.name, 0)
        if not fertile:
            self.barren[kind.name] = run + 1
            if len(self.barren) > _MAX_KINDS:
                del self.barren[next(iter(self.barren))]
        return fertile

    def exhausted(self, url: str) -> str | None:
        name = kind_of(url).name
        return f"{BARREN_RUN} pages like {name} brought nothing new" if self.barren.get(name, 0) >= BARREN_RUN else None
