"""Which of several copies stands for them all, and when a page's own canonical hint is believed."""

import math
import re
from collections import Counter
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from engine import urls
from engine.model import Record
from engine.schedule.revisit import DAY

_WORD = re.compile(r"\w+")
_INDEX_FILE = re.compile(r"(?:/index)?(?:\.\w{2,5}|/)?$")
_FEW_INLINKS = 4


class Candidate(NamedTuple):
    id: int
    url: str
    version: int
    private: bool
    canonical_id: int | None
    added_at: float | None
    failing_since: float | None
    visited_at: float | None


def ranked(
    inlinks: Mapping[Candidate, int], seeds: Container[str], language_of: Callable[[Candidate], str | None]
) -> list[Candidate]:
    """The copies, best first. Links and age choose between places, and the URL's form between spellings of one."""
    named = {page.canonical_id for page in inlinks}
    links_to, known_since = Counter[str](), dict[str, float]()
    for page, count in inlinks.items():
        place = unspelt(page.url)
        links_to[place] += count
        known_since[place] = min(known_since.get(place, math.inf), page.added_at or 0.0)
    first_known = min(known_since.values())

    def preference(page: Candidate) -> tuple[object, ...]:
        place, path = unspelt(page.url), urls.path_and_query(page.url)
        standing = (is_lapsed(page.failing_since, page.visited_at), page.id not in named, page.url not in seeds)
        following = (-(links_to[place] // _FEW_INLINKS).bit_length(), known_since[place] > first_known + DAY)
        form = ("?" in path, urls.scheme(page.url) != "https", path.count("/"), not path.endswith("/"))
        # An untranslated page belongs under its own language's menus, as in /en-US/ and not /ar-MA/.
        is_at_home = language_of(page) in re.split(r"[^a-z]+", page.url.lower())
        return (*standing, *following, *form, not is_at_home, len(path), -inlinks[page], page.url)

    return sorted(inlinks, key=preference)


def unspelt(url: str) -> str:
    """The same for a URL with and without its query, "www.", index file, extension or last slash."""
    return _INDEX_FILE.sub("", urls.place(url).partition("?")[0].removeprefix("www."))


def is_lapsed(failing_since: float | None, visited_at: float | None) -> bool:
    """Whether a page has failed for so long that a live copy should stand for it."""
    return failing_since is not None and (visited_at or 0.0) - failing_since >= 2 * DAY


def is_sane_hint(page: Record, canonical: Record) -> bool:
    """Sites name their home page, or a list's first page, on every page. Believing that would lose pages."""
    words = set(_WORD.findall(page.body.lower()))
    if not words.issubset(_WORD.findall(f"{canonical.title} {canonical.body} {canonical.boilerplate}".lower())):
        return False
    if page.title == canonical.title:
        return True
    is_most_of_it = len(words) * 2 > len(set(_WORD.findall(canonical.body.lower())))
    return is_most_of_it and urls.path_and_query(canonical.url) != "/"
