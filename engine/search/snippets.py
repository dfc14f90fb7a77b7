"""Snippets and marked words. A page is scanned with `str.find`, and only the chosen passage is cut into words."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from os.path import commonprefix

import Stemmer

from engine.query import analysis
from engine.query.tree import Term
from engine.search import budget
from engine.search.messages import Span

LENGTH = 240
_LEAD = 60  # Characters of context before the word that the passage was chosen for.
_PLACES_PER_WORD = 16
_MOST_WORDS = 12
_ELLIPSES = 4  # The most characters that they add to a passage.
_PIECE = re.compile(r".{1,32768}(?:\Z|\n)|.{1,32768}\s|.{1,32768}", re.DOTALL)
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
        self._whole = _plain(" ".join(term.text for term in terms)).lower()
        self._sought = list(dict.fromkeys(found for term in telling or terms for found in _readings(term) if found[1]))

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
        """The stretch of text with the most of the query's words, or None if it has none."""
        longest = [(kind, parts, max(parts, key=len)) for kind, parts in self._sought[:_MOST_WORDS]]
        needles = [_needle(kind, parts, word, language) for kind, parts, word in longest]
        plain = _plain(text)
        lowered = _lower_case(plain, ascii_only=self._whole.isascii())
        best, most = None, 0
        for place in self._places(plain, lowered, needles, language):
            window = lowered[max(0, place - _LEAD) : place + LENGTH - _LEAD]
            count = 1 + sum(needle in window for needle in needles) + (self._whole in window)
            if count > most:
                best, most = place, count
                if count == len(needles) + 2:
                    break
        if best is None:
            return None
        if len(plain) < len(text):
            for joiner in _JOINER.finditer(text):
                if joiner.start() > best:
                    break
                best += 1
        return cut(text, best, limit)

    def _places(self, text: str, lowered: str, needles: list[str], language: str | None) -> Iterator[int]:
        if len(self._sought) > 1:
            yield from islice(_word_starts(lowered, self._whole), 1)
        for (kind, parts), needle in zip(self._sought, needles, strict=False):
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
            if not seen:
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
    end = start + length
    if end < len(text):
        least = end - min(30, length // 2)
        end = max(text.rfind(" ", least, end + 1), text.rfind("\n", least, end + 1), least)
    return "… " * broken + " ".join(text[start:end].split()) + " …" * (end < len(text))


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
