"""What a site's pages have in common: template lines, stock descriptions and everyday words. Its size is bounded."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import repeat
from math import log
from operator import itemgetter
from typing import Self, TypeVar

import msgspec
from xxhash import xxh3_64_intdigest

from pipelines.extractors import template, words
from pipelines.extractors.content import Content
from pipelines.extractors.template import line_keys, studied_positions

LEARNT_AFTER = 40  # Pages. Records built earlier are worth refining.

_FULL_STUDY = 100  # Pages. After these, only one in `_THEN_EVERY` is studied.
_THEN_EVERY = 8
_MEMORY = 1_000  # Pages. Older evidence is halved, so that a redesign is learnt.
_MAX_LINES, _MAX_WORDS, _MAX_LABELS = 4_000, 4_000, 1_000
_FEWEST_PAGES = 3
_COMMON_SHARE = 0.6  # Over half, so that two alternatives such as "In stock" and "Sold out" cannot both be template.
_SECTION_PAGES, _SECTION_SHARE = 8, 0.04
_OWN_TEXT = 100  # Characters.
_ANY_TITLE = "\0"  # Counts the pages whose titles' ends were counted.
_LAST_SHARE, _FIRST_SHARE = 0.1, 0.5
TITLE_SEPARATOR = re.compile(r"\s+[-–—·•»«>/:~]{1,2}\s+|:\s+|\s*[|｜]\s*|\s+\[(?=[^\[\]]+\]$)")
_REPLY = re.compile(
    r"(?:\[[^\]]*\] )?(?:re|fwd?|aw|sv):", re.IGNORECASE
)  # Its title repeats another's, and names no site.

_Key = TypeVar("_Key", int, str)


class SiteProfile:
    def __init__(self) -> None:
        self.pages = 0
        self._studied = 0
        self._substantial = 0  # Studied pages with a fair amount of text of their own.
        self._lines: Counter[int] = Counter()
        self._words: Counter[str] = Counter()
        self._labels: Counter[int] = Counter()  # Titles, their ends, and descriptions.
        self._concluded_at = 0
        self._common: frozenset[int] = frozenset()
        self._sectional: frozenset[int] = frozenset()

    def learn(self, url: str, content: Content) -> None:
        self.pages += 1
        title, description = line_keys(("title " + content.title, content.description))
        if not content.lines or (self.pages > _FULL_STUDY and xxh3_64_intdigest(url.encode()) % _THEN_EVERY):
            self._labels[title] += 1  # A shared title must be noticed early, in any part of the site.
            self._forget()
            return
        lines = [content.lines[at] for at in studied_positions(len(content.lines))]
        sizes = dict(zip(line_keys(template.mask_stamps(lines)), map(len, lines), strict=True))
        own = sum(size for key, size in sizes.items() if key not in self._lines)
        # A copy of a known page would teach that its content is template.
        if not own or (title in self._labels and own < min(_OWN_TEXT, sum(sizes.values()) / 10)):
            return
        self._studied += 1
        self._substantial += own >= _OWN_TEXT
        self._lines.update(() if content.selected else sizes.keys())
        self._labels.update((title, description))
        if content.title and not _REPLY.match(content.title):
            self._labels.update(line_keys({_ANY_TITLE, *(f"end {end}" for end in _ends(content.title))}))
        self._words.update(
            words.frequencies("\n".join((content.title, *lines, *content.furniture[: template.HEAD]))).keys()
        )
        self._forget()

    def template(self) -> tuple[frozenset[int], frozenset[int]]:
        """Keys of the lines on most pages, and of those on enough pages to be one section's or language's template."""
        self._conclude()
        return self._common, self._sectional

    def rarities(self, of_words: Iterable[str]) -> list[float]:
        """From 1 for a rare word to near 0 for one that is on every page."""
        by_count = _rarity_by_count(self._studied)
        return [by_count[count] for count in map(self._words.get, of_words, repeat(0))]

    def is_stock(self, description: str) -> bool:
        pages = self._count(description)
        return pages >= _FEWEST_PAGES or pages == self._studied == 2

    def is_stock_title(self, title: str) -> bool:
        return self.is_stock(f"title {title}")

    def site_name_in(self, title: str) -> str:
        """The end of the title that many of the site's titles have. Sections' names often open one, so need more."""
        first, last = _ends(title)
        titles = self._count(_ANY_TITLE)
        shares = ((self._count(f"end {last}"), _LAST_SHARE, last), (self._count(f"end {first}"), _FIRST_SHARE, first))
        names = [(count, name) for count, share, name in shares if count >= max(_FEWEST_PAGES, share * titles)]
        return max(names, key=itemgetter(0))[1] if names else ""

    def dump(self) -> bytes:
        counts = (self.pages, self._studied, self._substantial)
        return zlib.compress(msgspec.msgpack.encode((counts, self._lines, self._words, self._labels)), 1)

    @classmethod
    def load(cls, data: bytes) -> Self:
        profile = cls()
        counts, *tables = msgspec.msgpack.decode(zlib.decompress(data))
        profile.pages, profile._studied, profile._substantial = counts
        profile._lines, profile._words, profile._labels = map(Counter, tables)
        return profile

    def _count(self, label: str) -> int:
        return self._labels[xxh3_64_intdigest(label.encode())]

    def _conclude(self) -> None:
        news = abs(self._studied - self._concluded_at)
        if not news or (self._concluded_at >= LEARNT_AFTER and news < self._concluded_at / 5):
            return
        pages = self._concluded_at = self._studied
        most = max(_FEWEST_PAGES, pages * _COMMON_SHARE)
        many = max(_SECTION_PAGES, pages * _SECTION_SHARE) if self._substantial * 2 > pages else most
        repeated = [(key, count) for key, count in self._lines.items() if count >= _FEWEST_PAGES]
        self._common = frozenset(key for key, count in repeated if count >= most)
        self._sectional = frozenset(key for key, count in repeated if count >= min(many, most))

    def _forget(self) -> None:
        tables: Sequence[tuple[Counter, int]] = (  # type: ignore[type-arg]
            (self._lines, _MAX_LINES),
            (self._words, _MAX_WORDS),
            (self._labels, _MAX_LABELS),
        )
        halve = self._studied >= _MEMORY
        if halve:
            self._studied //= 2
            self._substantial //= 2
        for table, limit in tables:
            if halve or len(table) > limit:
                _thin(table, limit * 2 // 3, 2 if halve else 1)


def _ends(title: str) -> tuple[str, str]:
    parts = TITLE_SEPARATOR.split(title)
    return parts[0], parts[-1] if "[" in parts[-1] else parts[-1].removesuffix("]")


@lru_cache(maxsize=256)
def _rarity_by_count(pages: int) -> list[float]:
    return [1.0, 1.0, *(max(0.02, log((pages + 1) / count, pages + 1)) ** 1.5 for count in range(2, pages + 1))]


def _thin(table: Counter[_Key], keep: int, divisor: int) -> None:
    """Keeps the commonest keys, and among equals the newest."""
    kept = sorted(table, key=table.__getitem__)[-keep:]
    counts = {key: table[key] // divisor for key in kept if table[key] >= divisor}
    table.clear()
    table.update(counts)
