"""Endless URL spaces. A URL is cut off only if its kind has stopped bringing anything new and so did its referrer.

So a finite list of dull pages is still read to its end, and a page that brings news reopens its kind.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote_plus

from pipelines import urls

NO_NEW_CONTENT_RUN = 40
# Pages that differ only in their numbers count as news down to this depth, which no real pagination needs.
NUMBERS_COUNT_TO_DEPTH = 500
_MAX_SEGMENTS = 40
_REPEATS = 4
_MAX_REMEMBERED = 20_000
_MAX_KINDS = 500
_MANY_PARAMETERS = "?…&…"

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
_MONTH = r"(?:jan|f[eé][bv]|m[aä]r|a[pbv]r|ma[iyg]|ju[nli]|a[ou][guû]|ago|se[pt]|o[ck]t|nov|d[eéi][cz]|ene)[^\W\d]*"
_DATE_IN_TEXT = re.compile(
    r"\b\d{1,4}(?:[-/]\d{1,4}){1,2}|\b\d\d?\.\d\d?\.\d*|\b\d\d?:\d\d(?::\d\d)?|\b[12]\d{3}\b"
    rf"|(?:\b\d\d?\W{{1,3}})?\b\d\d?(?:\.|st|nd|rd|th)? (?:de )?{_MONTH}"
    rf"|\b(?:{_MONTH}|week|kw|woche|semaine)\.? \d\d?\b"
)
_DAYS_IN_A_ROW, _WEEKS = 5, 53  # What a calendar's grid shows.
_STUDIED = 5_000  # Characters.
_LOOP = "one page at every URL beneath "


class Kind(NamedTuple):
    name: str
    generated: bool  # Such URLs are made by combination, so only a new word counts as news.


def malformed(url: str) -> str | None:
    """Why the URL alone shows a trap."""
    segments = url.partition("?")[0].split("/")[3:]
    if len(segments) > _MAX_SEGMENTS:
        return f"more than {_MAX_SEGMENTS} path segments"
    if len(segments) - len(set(segments)) < _REPEATS - 1:
        return None
    for start in range(len(segments)):
        for length in range(1, (len(segments) - start) // _REPEATS + 1):
            run = segments[start : start + length]
            # Numbers repeat in honest paths, such as those of map tiles and sharded archives.
            if run * _REPEATS == segments[start : start + length * _REPEATS] and not "".join(run).isdigit():
                return "the path repeats itself"
    return None


@lru_cache(maxsize=8192)
def kind_of(url: str) -> Kind:
    address = urls.path_and_query(url)
    path, _, query = address.partition("?")
    if session := _SESSION.search(address):
        return Kind(f"URLs with a changing {session[1] or session[2] or 'path token'}", True)
    pattern = _VARIABLE.sub("N", path)[:200]
    if "&" in query or "," in unquote_plus(query):
        return Kind(pattern + _MANY_PARAMETERS, True)
    if path.count("/") > 4:
        return Kind(f"/{pattern.split('/')[1]}/…/…/…/…", True)
    if query:
        pattern += f"?{query.partition('=')[0][:40]}=…"
    return Kind(pattern, bool(_DATE.search(address)))


class TrapWatch:
    """One host's count, for each kind of URL, of the pages in a row that brought nothing new."""

    def __init__(self, no_new_content: dict[str, int] | None = None) -> None:
        self.no_new_content = no_new_content or {}
        self._seen: set[int] = set()
        self._figures: dict[str, tuple[int, ...]] = {}  # Of the last page of each dated kind.
        self._folders: dict[int, str] = {}  # The shortest in which each text was found.

    def observe(self, url: str, depth: int, text: str, links: Sequence[str]) -> bool:
        """Counts a newly found page, and says whether it brought enough to vouch for its links."""
        kind = kind_of(url)
        # A page with one facet chosen is a new text, but it is no reason to try each pair of facets.
        has_words = self._is_new(_words_and_ways(url, text, links)) if kind.generated or "?" in url else None
        if kind.generated and depth <= NUMBERS_COUNT_TO_DEPTH and _DATE.search(urls.path_and_query(url)):
            has_words = self._has_new_figures(kind, _figures(url, text)) or has_words
        if kind.generated:
            fertile = bool(has_words)
        else:
            fertile = self._is_new({hash(_NUMBER.sub("", text) if depth > NUMBERS_COUNT_TO_DEPTH else text)})
            fertile = fertile or self._is_new({hash(link) for link in links if kind_of(link) != kind})
        self._count(kind.name, is_new=fertile)
        return fertile and has_words is not False

    def repeats_above(self, url: str, text_hash: int, *, doubtful: bool) -> bool:
        """Whether a folder above gave the same page. Its relative links then lead deeper for ever, to no one kind."""
        if len(self._folders) > _MAX_REMEMBERED:
            self._folders.clear()
        folder = urls.path_and_query(url).partition("?")[0].rpartition("/")[0] + "/"
        is_new = text_hash not in self._folders
        first = self._folders.setdefault(text_hash, folder)
        if folder != first and folder.startswith(first):
            self._count(_LOOP + first, is_new=False)
            return True
        self._folders[text_hash] = min(first, folder, key=len)
        for loop in self._loops_around(url) if doubtful and is_new else ():
            self._count(loop, is_new=True)
        return False

    def exhausted(self, url: str) -> str | None:
        name = kind_of(url).name
        if self.no_new_content.get(name, 0) >= NO_NEW_CONTENT_RUN:
            return f"{NO_NEW_CONTENT_RUN} pages like {name} brought nothing new"
        loops = (loop for loop in self._loops_around(url) if self.no_new_content[loop] >= NO_NEW_CONTENT_RUN)
        return next((f"the site gives {loop}" for loop in loops), None)

    def _loops_around(self, url: str) -> list[str]:
        path = urls.path_and_query(url).partition("?")[0].rpartition("/")[0]
        names = (_LOOP + path[: slash.end()] for slash in re.finditer("/", path))
        return [name for name in names if name in self.no_new_content]

    def _count(self, name: str, *, is_new: bool) -> None:
        run = self.no_new_content.pop(name, 0)
        if not is_new:
            self.no_new_content[name] = run + 1
            if len(self.no_new_content) > _MAX_KINDS:
                del self.no_new_content[next(iter(self.no_new_content))]

    def _has_new_figures(self, kind: Kind, figures: tuple[int, ...]) -> bool:
        if len(self._figures) > _MAX_KINDS:
            self._figures.clear()
        before, self._figures[kind.name] = self._figures.get(kind.name), figures
        return bool(figures) and figures != before

    def _is_new(self, marks: set[int]) -> bool:
        if marks <= self._seen:
            return False
        if len(self._seen) > _MAX_REMEMBERED:
            self._seen.clear()
        self._seen |= marks
        return True


def _words_and_ways(url: str, text: str, links: Sequence[str]) -> set[int]:
    """A page's words, less those that echo its URL or a calendar, and its links to pages of another sort."""
    words = set(_WORD.findall(text.lower())) - set(_WORD.findall(unquote_plus(url).lower()))
    own_script = f"{url.partition('?')[0]}?"
    ways = (link for link in links if not link.startswith(own_script) and not _is_endless(kind_of(link)))
    return {*(hash(word) for word in words if not _CALENDAR_NUMBER.fullmatch(word)), *map(hash, ways)}


def _figures(url: str, text: str) -> tuple[int, ...]:
    """A page's numbers, less its dates. A page of readings has some, and an empty calendar has none."""
    echoed = {int(number[:9]) for number in _VARIABLE.findall(urls.path_and_query(url))}
    numbers = [int(number[:9]) for number in _VARIABLE.findall(_DATE_IN_TEXT.sub(" ", text[:_STUDIED].lower()))]
    steps = "".join("+" if after in (number + 1, 1) else " " for number, after in pairwise(numbers))
    if "+" * _DAYS_IN_A_ROW in steps and max(numbers) <= _WEEKS:
        return ()
    return tuple(number for number in numbers if number not in echoed)


def _is_endless(kind: Kind) -> bool:
    return kind.generated and not kind.name.endswith(_MANY_PARAMETERS)
