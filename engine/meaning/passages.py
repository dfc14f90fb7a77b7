"""The few passages that stand for a page. Lengths are in bytes, which follow tokens better than characters do."""

import re
from collections.abc import Iterator, Sequence

from engine.query import words

_OPENING_BYTES = 1200
_PASSAGE_BYTES = 600
_TITLE_BYTES = 200
_SHORTEST_BYTES = 100  # A smaller remnant says nothing by itself.
_READ_BYTES = 400_000
_OUTLINE_HEADINGS = 4


def passages(title: str, headings: Sequence[str], body: str, most: int) -> list[str]:
    """The opening, then the rest. A page too long for that gives its outline and its most varied passages."""
    opening, *rest = list(_cut(body.removeprefix(title), _OPENING_BYTES, _PASSAGE_BYTES)) or [""]
    rest = [text for text in rest if len(text.encode()) >= _SHORTEST_BYTES]
    chosen = [opening]
    if len(rest) >= most > 2 and len(headings) >= _OUTLINE_HEADINGS:
        chosen.append(_outline(headings))
    chosen += _most_varied(rest, most - len(chosen), _vocabulary(opening))
    name = next(_cut(title, _TITLE_BYTES), "")
    return [text for passage in chosen if (text := f"{name}\n{passage}".strip())]


def _cut(text: str, first: int, later: int = 0) -> Iterator[str]:
    """Pieces that end with a sentence if one ends in their last third, or else with a word."""
    data, start, length = " ".join(text[:_READ_BYTES].split()).encode()[:_READ_BYTES], 0, first
    while start < len(data):
        end = start + length
        if end < len(data):
            breaks = (data.rfind(mark, end - length // 3, end) + len(mark) for mark in (b". ", "。".encode(), b" "))
            end = next((place for place in breaks if place > end - length // 3), end)
        yield data[start:end].decode(errors="ignore").strip()
        start, length = end, later or first


def _outline(headings: Sequence[str]) -> str:
    """Headings from the whole length of the page."""
    distinct = list(dict.fromkeys(headings))
    step = 1 + len(". ".join(distinct).encode()) // _PASSAGE_BYTES
    return next(_cut(". ".join(distinct[::step]), _PASSAGE_BYTES), "")


def _most_varied(texts: Sequence[str], count: int, covered: set[str]) -> list[str]:
    """Each in turn is the one with the most words that none before it had."""
    if len(texts) <= count:
        return list(texts)
    left = {text: _vocabulary(text) for text in texts}
    chosen: list[str] = []
    while left and len(chosen) < count:
        chosen.append(max(left, key=lambda text: len(left[text] - covered)))
        covered = covered | left.pop(chosen[-1])
    return chosen


def _vocabulary(text: str) -> set[str]:
    """Words of prose, so that tables of numbers and listings of code do not look varied."""
    if text.isascii():
        return set(re.findall(r"(?<= )[a-z]{4,}(?=[ ,.])", text))
    return {word for word in words.split(text.lower()) if word.isalpha() and (len(word) > 3 or not word.isascii())}
