"""Which of several copies stands for them all, and when a page's own canonical hint is believed."""

import re
from typing import NamedTuple

from engine import urls
from engine.model import Record

_WORD = re.compile(r"\w+")
_CONTAINED = 0.9


class Candidate(NamedTuple):
    id: int
    url: str
    version: int
    private: bool
    canonical_id: int | None


def preference(
    page: Candidate, *, is_seed: bool, is_named: bool, inlinks: int, language: str | None
) -> tuple[object, ...]:
    """Lowest first. `is_named` says that another copy calls this one canonical."""
    path = urls.path_and_query(page.url)
    form = ("?" in path, urls.scheme(page.url) != "https", path.count("/"), not path.endswith("/"))
    # An untranslated page belongs under its own language's menus, as in /en-US/ and not /ar-MA/.
    is_at_home = language in re.split(r"[^a-z]+", page.url.lower())
    return (not is_named, not is_seed, *form, not is_at_home, -inlinks.bit_length(), len(path), -inlinks, page.url)


def is_sane_hint(page: Record, canonical: Record) -> bool:
    """Sites name their home page, or a list's first page, on every page. Believing that would lose pages."""
    words = set(_WORD.findall(page.body.lower()))
    kept = words & set(_WORD.findall(f"{canonical.title} {canonical.body} {canonical.boilerplate}".lower()))
    if urls.path_and_query(canonical.url) == "/" and page.title != canonical.title:
        return False
    if kept == words:
        return page.title == canonical.title or len(words) * 2 > len(set(_WORD.findall(canonical.body.lower())))
    return page.title == canonical.title and len(kept) >= _CONTAINED * len(words)
