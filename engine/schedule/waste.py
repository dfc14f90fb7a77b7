"""A kind of URL that keeps giving no page is put last and only sampled. One sample that gives something reopens it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from pipelines import urls

# Wasted requests in a row, and the gap between samples for each of them. Views, such as `?action=edit`, are all alike.
# A folder or a lone `?id=` may mix closed pages with open ones, so it needs more evidence and is sampled more often.
_FOR_VIEWS, _FOR_OTHERS = (4, 3), (10, 1)
_PER_PAGE = 4  # Each page that a kind has given buys it this many more runs.
_MAX_KINDS = 500
_MAX_PARAMETERS = 8
_MAX_REMEMBERED = 20_000
_LONGEST = 200
_WORD = re.compile(r"[^\W\d]+")
_NUMBER = re.compile(r"\d+")

NOTHING_NEW = "nothing new"


class Tally(NamedTuple):
    pages: int = 0
    run: int = 0  # Wasted requests since the last that was not.
    gave: str = ""  # What the last of those gave.


@lru_cache(maxsize=8192)
def kinds_of(url: str) -> tuple[tuple[str, ...], ...]:
    """The patterns that a URL fits, in levels from the narrowest to the widest."""
    path, _, query = urls.path_and_query(url).partition("?")
    if not query:
        return ((_NUMBER.sub("N", path.rstrip("/").rpartition("/")[0])[:_LONGEST] + "/*",),)
    pairs = sorted(pair.partition("=")[::2] for pair in re.split("[&;]", query)[:_MAX_PARAMETERS])

    def pattern(start: str, *fixed: tuple[str, str]) -> str:
        shown = (f"{name}={value if (name, value) in fixed else '*'}" for name, value in pairs)
        return f"{start[-_LONGEST:]}?{'&'.join(shown)[:_LONGEST]}"

    words = [pair for pair in pairs if pair[1] and not pair[1].isdigit()]
    narrow = tuple(pattern(path, pair) for pair in words) if len(pairs) > 1 else ()
    return narrow, (pattern(path),), (pattern("*", *words),)


def _limits(kind: str) -> tuple[int, int]:
    return _FOR_VIEWS if "&" in kind or kind.startswith("*?") else _FOR_OTHERS


class WasteWatch:
    """One host's account of what each kind of URL has given."""

    def __init__(self, tallies: dict[str, Tally] | None = None) -> None:
        self.tallies = tallies or {}
        self._skipped: dict[str, int] = {}  # Since the kind's last sample. Without one, a sample is due.
        self._linked: set[int] = set()
        self._said: set[int] = set()

    def is_new(self, text: str, boilerplate: str) -> bool:
        """False for a text that the host has given before, unless a new word stands beside it, as a name may."""
        if len(self._said) > _MAX_REMEMBERED:
            self._said.clear()
        marks = {hash(text)}
        if marks <= self._said:
            marks = set(map(hash, _WORD.findall(boilerplate)))
        is_new = not marks <= self._said
        self._said |= marks
        return is_new

    def observe(self, url: str, wasted: str | None, links: Iterable[str], *, is_page: bool) -> bool:
        """Counts an answer, which was `wasted` for that reason. Says whether skipped URLs deserve another look."""
        links = list(links)
        # One folder may mix copies with originals, as a half-translated manual does.
        if (wasted == NOTHING_NEW and "?" not in url) or (wasted and self._leads_on(url, links)):
            wasted = None
        if len(self._linked) > _MAX_REMEMBERED:
            self._linked.clear()
        self._linked.update(map(hash, links))
        reopens = False
        for level in kinds_of(url):
            is_known = any(kind in self.tallies for kind in level)
            for kind in level:
                reopens |= not wasted and self._is_waste(kind)
                pages, run, _ = self.tallies.pop(kind, Tally())
                self.tallies[kind] = Tally(pages, run + 1, wasted) if wasted else Tally(pages + is_page)
            # A wider pattern learns only from variety, or `action=edit` alone would condemn `action=*`.
            if is_known:
                break
        while len(self.tallies) > _MAX_KINDS:
            del self.tallies[oldest := next(iter(self.tallies))]
            self._skipped.pop(oldest, None)
        return reopens

    def verdict(self, url: str) -> str | None:
        """Why the URL is likely to be waste."""
        if not (kind := self._wasteful_kind(url)):
            return None
        tally = self.tallies[kind]
        return f"the last {tally.run} URLs like {kind} gave no page, but {tally.gave}"

    def is_sampled(self, url: str) -> bool:
        """Call once for each URL with a verdict. The gap between samples grows with the evidence."""
        if not (kind := self._wasteful_kind(url)):
            return True
        gap = _limits(kind)[1] * self.tallies[kind].run
        skipped = self._skipped.get(kind, gap)
        self._skipped[kind] = 0 if skipped >= gap else skipped + 1
        return skipped >= gap

    def _wasteful_kind(self, url: str) -> str | None:
        """In the narrowest level of which anything is known, the best known kind decides."""
        for level in kinds_of(url):
            if known := [kind for kind in level if kind in self.tallies]:
                best = max(known, key=lambda kind: self.tallies[kind].pages + self.tallies[kind].run)
                return best if self._is_waste(best) else None
        return None

    def _is_waste(self, kind: str) -> bool:
        pages, run, _ = self.tallies.get(kind, Tally())
        return run >= _limits(kind)[0] * (1 + _PER_PAGE * pages)

    def _leads_on(self, url: str, links: list[str]) -> bool:
        """Whether it is the first to link to a likely page, or to the next in its own series, as an archive does."""
        origin, own = urls.origin(url) + "/", kinds_of(url)[:2]
        for link in links:
            if hash(link) in self._linked or not link.startswith(origin):
                continue
            levels = kinds_of(link)[:2]
            if "?" not in link or levels == own:
                return True
            if any(self.tallies.get(kind, Tally()).pages for level in levels for kind in level):
                return True
        return False
