"""Snippets and marked words. A page is scanned with `str.find`, and only the chosen passage is cut into words."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from heapq import nlargest
from itertools import chain, islice
from os.path import commonprefix

import Stemmer

from engine.query import analysis
from engine.query.tree import Term
from engine.search import budget
from engine.search.messages import Span

LENGTH = 240
_LEAD = 60  # Characters of context before the word that the passage was chosen for.
_PLACES_PER_WORD = 10
_MOST_WORDS = 12
_ELLIPSES = 4  # The most characters that they add to a passage.
_PIECE = re.compile(r".{1,32768}(?:\Z|\n)|.{1,32768}\s|.{1,32768}", re.DOTALL)
_MOST_HEADINGS = 3
_LONGEST_HEADING = 300
_LONGEST_URL = 200
_BLOCK_END = re.compile(r"(?<![.:;,!?。\s])[ ]*[\t\n]\s*")  # Of a heading, an item or a cell.
# A label and a URL, such as a page's own source, or what is left of a line that may not be quoted.
_UNTELLING_LINE = re.compile(r"\n(?:[^\n]{0,30}://\S+|…)(?=\n|\Z)")
_JOINER = re.compile(f"[{analysis.JOINERS}]")


@lru_cache(maxsize=65_536)
def stems(word: str, language: str | None = None) -> frozenset[str]:
    """As the index has it: in English, and in the page's own language. Stemmers are cheap, and not thread-safe."""
    found = {Stemmer.Stemmer("porter", 0).stemWord(analysis.fold(word))}
    if language and language != "en" and _has_stemmer(language):
        found.add(analysis.fold(Stemmer.Stemmer(language, 0).stemWord(_plain(word).lower())))
    return frozenset(found)


@lru_cache(maxsize=256)
def _has_stemmer(language: str) -> bool:
    try:
        return bool(Stemmer.Stemmer(language, 0))
    except (KeyError, UnicodeError):
        return False


class Marker:
    """Finds a query's words in the text of pages."""

    def __init__(self, terms: Iterable[Term]) -> None:
        terms = list(terms)
        telling = [term for term in terms if term.kind != "word" or term.text.lower() not in analysis.STOP_WORDS]
        self._whole = _plain(" ".join(term.text for term in terms if not term.alternative)).lower()
        self._as_typed = re.compile(re.escape(self._whole) + r"s?\b")
        telling = sorted(telling or terms, key=lambda term: term.alternative)
        self._sought = list(dict.fromkeys(found for term in telling for found in _readings(term) if found[1]))
        self._typed = len({found for term in telling if not term.alternative for found in _readings(term) if found[1]})

    def marks(self, text: str, language: str | None) -> list[Span]:
        if not self._sought:
            return []
        found = list(analysis.pattern().finditer(text))
        places: dict[str, list[int]] = {}
        for number, word in enumerate(found):
            places.setdefault(word[0], []).append(number)
        spans = []
        for kind, parts in self._sought:
            kinds = ["phrase" if kind == "prefix" else kind] * (len(parts) - 1) + [kind]
            for first in (n for word in places if _same(kinds[0], parts[0], word, language) for n in places[word]):
                run = found[first : first + len(parts)]
                pairs = zip(kinds, parts, run, strict=False)
                if len(run) == len(parts) and all(_same(how, part, word[0], language) for how, part, word in pairs):
                    spans.append((run[0].start(), run[-1].end()))
        return _merged(spans)

    def all_marks(self, text: str, language: str | None) -> list[Span]:
        """For a page's whole text. Cut into words all at once, it would take fifty times its size in memory."""
        spans = []
        for piece in _PIECE.finditer(text):
            budget.give_way()
            spans += [(piece.start() + start, piece.start() + end) for start, end in self.marks(piece[0], language)]
        return spans

    def passage(self, text: str, language: str | None, limit: int | None = None) -> str | None:
        place = self.best_place(text, language)
        return None if place is None else cut(text, place, limit)

    def best_place(
        self, text: str, language: str | None, headings: Collection[str] = (), titles: Collection[str] = ()
    ) -> int | None:
        """Where the most of the query's words stand together, or None if it has none.

        Prose beats a list such as a table of contents, and a heading counts with the text under it. A line that is one
        of the page's `titles` stands for the opening after it.
        """
        longest = [(kind, parts, max(parts, key=len)) for kind, parts in self._sought[:_MOST_WORDS]]
        needles = [_needle(kind, parts, word, language) for kind, parts, word in longest]
        plain = _plain(text)
        lowered = _lower_case(plain, ascii_only=self._whole.isascii())
        top = _after_titles(plain, 0, titles)
        best: int | None = top
        opening = lowered[top : top + LENGTH]
        is_all_about_it = needles and any(all(it in title.lower() for it in needles[: self._typed]) for title in titles)
        if not (is_all_about_it and any(needle in opening for needle in needles) and _prose_share(opening) > 0.5):
            found = chain(_headed(plain, headings, needles), self._places(plain, lowered, needles, language))
            places = (_after_titles(plain, place, titles) for place in found)
            best = max(places, key=lambda place: self._merit(plain, lowered, place, needles, headings), default=None)
        if best is not None and len(plain) < len(text):
            for joiner in _JOINER.finditer(text):
                if joiner.start() > best:
                    break
                best += 1
        return best

    def _merit(self, text: str, lowered: str, place: int, needles: list[str], headings: Collection[str]) -> float:
        start, line = _line_at(text, place)
        if "://" in text[max(start, place - _LONGEST_URL) : place].rpartition(" ")[2]:
            return 0
        first = start if line in headings else max(start, place - _LEAD)
        window = lowered[first : first + LENGTH]
        words = 0.2 + sum(needle in window for needle in needles) + bool(self._as_typed.search(window))
        if line not in headings:
            return words + _prose_share(window)
        prose = _prose_share(window[len(line) :])
        if prose < 0.5 and _line_at(text, start + len(line) + 1)[1] in headings:  # In a table of contents.
            return words / 4
        named = sum(len(needle) for needle in needles if needle in window[: len(line)]) / (len(line) + 1)
        return words + prose * (1.5 + min(named, 1) / 2)

    def _places(self, text: str, lowered: str, needles: list[str], language: str | None) -> Iterator[int]:
        found = islice(self._as_typed.finditer(lowered), _PLACES_PER_WORD) if self._sought else ()
        if as_typed := [it.start() for it in found if not lowered[it.start() - 1 : it.start()].isalnum()]:
            yield from as_typed
            return
        for number, ((kind, parts), needle) in enumerate(zip(self._sought, needles, strict=False)):
            if len(parts) > 1:
                between = r"[\W_]{0,4}" if kind != "word" else r"\w{0,4}[\W_]{0,4}"
                if run := re.search(between.join(re.escape(part.lower()) for part in parts), lowered):
                    yield run.start()
                    continue
            sought, seen = max(parts, key=len), 0
            for place in islice(_word_starts(lowered, needle), 20 * _PLACES_PER_WORD):
                if (word := analysis.pattern().match(text, place)) and _same(kind, sought, word[0], language):
                    yield place
                    if (seen := seen + 1) == _PLACES_PER_WORD:
                        break
            if not seen and number < self._typed:
                yield from _with_other_accents(text, needle)


def cut(text: str, place: int = 0, limit: int | None = None) -> str:
    """About LENGTH characters around a place, from the start of its line where that is close. Never over `limit`."""
    length = LENGTH if limit is None else min(LENGTH, limit - _ELLIPSES)
    if limit is not None and (len(text) <= min(limit, LENGTH) or length <= _ELLIPSES):
        return " ".join(text[place if len(text) > limit else 0 :][:limit].split())
    start = max(0, place - _LEAD * length // LENGTH)
    line = text.rfind("\n", start, place) + 1
    broken = start > 0 and not line
    start = line or (text.find(" ", start, place) + 1 or start if broken else 0)
    stretch = _UNTELLING_LINE.sub("", text[start : start + 2 * length]).strip()
    shown = " ".join(_BLOCK_END.sub(" · ", stretch).split())
    if len(shown) <= length and start + 2 * length >= len(text):
        return "… " * broken + shown
    if len(shown) > length:
        least = length - min(30, length // 2)
        shown = shown[: max(shown.rfind(" ", least, length + 1), least)].removesuffix(" ·")
    return "… " * broken + shown + " …"


def _line_at(text: str, place: int) -> tuple[int, str]:
    """Its start and its text. Only so much of a long line is looked at."""
    least = max(0, place - _LONGEST_HEADING)
    start = text.rfind("\n", least, place) + 1 or least
    return start, text[start : place + _LONGEST_HEADING].partition("\n")[0]


def _after_titles(text: str, place: int, titles: Collection[str]) -> int:
    for _ in range(len(titles) + 1):
        start, line = _line_at(text, place)
        if line not in titles or start + len(line) + 1 >= len(text):
            break
        place = start + len(line) + 1
    return place


def _headed(text: str, headings: Collection[str], needles: list[str]) -> Iterator[int]:
    """The few headings with the most of the words. A table of contents comes first, so each is sought from the end."""
    counts = ((sum(map(heading.lower().__contains__, needles)), -len(heading), heading) for heading in headings)
    for count, _, heading in nlargest(_MOST_HEADINGS, counts):
        if count and (place := text.rfind(f"\n{heading}\n") + 1):
            yield place


def _prose_share(text: str) -> float:
    lines = text.split("\n")
    return sum(len(line) for line in lines if len(line) > 50 or line.endswith((".", "。"))) / (len(text) or 1)


def _plain(text: str) -> str:
    """Without joiners, and with one form of each Arabic letter."""
    if not text.isascii():
        for old, new in (*analysis.ARABIC_FORMS.items(), *((joiner, "") for joiner in analysis.JOINERS)):
            text = text.replace(old, new)
    return text


def _readings(term: Term) -> list[tuple[str, tuple[str, ...]]]:
    if term.kind != "word":
        return [("prefix" if term.kind == "prefix" else "phrase", tuple(analysis.split(_plain(term.text))))]
    texts = (text for piece in analysis.pieces(_plain(term.text)) for text in analysis.with_particles(piece))
    return [("word", tuple(analysis.split(text))) for text in texts]


def _same(kind: str, sought: str, word: str, language: str | None) -> bool:
    if kind == "word":
        return not stems(sought, language).isdisjoint(stems(word, language))
    return (
        analysis.fold(word).startswith(analysis.fold(sought))
        if kind == "prefix"
        else analysis.fold(word) == analysis.fold(sought)
    )


def _needle(kind: str, parts: tuple[str, ...], word: str, language: str | None) -> str:
    """What every form of the word starts with."""
    if analysis.is_unspaced(word):
        return "".join(parts)
    if kind != "word":
        return word.lower()
    shared = len(commonprefix([analysis.fold(word), *stems(word, language)]))  # noqa: RUF071
    return word.lower()[: max(shared, 2)]


def _lower_case(text: str, *, ascii_only: bool) -> str:
    """Every character keeps its place. One curly quote makes `str.lower` ten times slower than `bytes.lower`."""
    if ascii_only:
        return text.encode("latin-1", "replace").lower().decode("latin-1")
    return text.replace("İ", "i").lower()


def _word_starts(text: str, needle: str) -> Iterator[int]:
    place = -1
    while (place := text.find(needle, place + 1)) >= 0:
        if not (place and text[place - 1].isalnum()) or analysis.is_unspaced(needle):
            yield place


def _with_other_accents(text: str, needle: str) -> Iterator[int]:
    folded = analysis.fold(needle)
    if folded != needle:
        yield from islice(_word_starts(_lower_case(text, ascii_only=False), folded), 1)
    if not text.isascii() and folded.isascii():
        for letter in islice(re.finditer(r"[À-ɏḀ-ỿ]", text), 5000):
            start = max(0, letter.start() - len(folded))
            if folded in analysis.fold(text[start : letter.start() + len(folded)]):
                yield letter.start()
                return


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
