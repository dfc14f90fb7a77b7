"""Signs that a page was written for search engines and not for people.

A glossary or an index repeats words too, but over many short lines, and a timetable has figures or names between them.
Stuffing repeats them within one line, with little else.
"""

import re
from collections import Counter
from itertools import groupby

from pipelines.extractors.content import Content
from pipelines.extractors.stop_words import STOP_WORDS
from pipelines.extractors.words import tokens

STUFFED, HIDDEN, DOORWAY = "stuffed keywords", "hidden text", "doorway page"

_FUNCTION_WORDS = frozenset[str]().union(*STOP_WORDS.values())
_SENTENCE_END = re.compile(r"[^\W\d]{2}[.!?](?:\s|$)")
_COMMON_FUNCTION_WORDS = frozenset[str]().union(
    *(STOP_WORDS[code] for code in ("en", "de", "fr", "es", "it", "pt", "nl", "ru"))
)
_CODE = re.compile(r"[{}=<>_\\\[\]()\t/\"]")
_LONG_LINE = 200  # Characters.
_EDGE = 100  # Lines at each end of a long page that are examined.
_FEWEST_WORDS = 30
_PASTED = 10  # Equal lines in a row.
_LETTERS = re.compile(r"[^\W\d_]+")
_DOORWAY_LINKS = 3


def spam_reasons(content: Content) -> tuple[str, ...]:
    signs = {STUFFED: _is_stuffed(content), HIDDEN: _hides_text(content), DOORWAY: _is_doorway(content)}
    return tuple(reason for reason, seen in signs.items() if seen)


def _is_stuffed(content: Content) -> bool:
    if _repeats(content.title, fewest=6, share=0.3) or _repeats(" ".join(content.keywords), fewest=25, share=0.3):
        return True
    lines = content.lines
    if any(
        _is_stuffed_line(line)
        for line in sorted(lines[:_EDGE] + lines[_EDGE:][-_EDGE:], key=len)[-2:]
        if len(line) > _LONG_LINE
    ):
        return True
    # The same phrase, pasted as line after line.
    if len(lines) < 20 or len(set(tail := lines[-_EDGE:])) > len(tail) / 4:
        return False
    line, count = Counter(lines).most_common(1)[0]
    if count * len(line) <= sum(map(len, lines)) / 2 or len(_words(line)) < 2 or _CODE.search(line):
        return False
    # In a table laid out as blocks, other cells come between the repeats.
    return max(len(list(run)) for each, run in groupby(lines) if each == line) >= _PASTED and not _has_figures(
        tokens(" ".join(tail))
    )


def is_names(text: str) -> bool:
    """Whether it is a list of people, places or subjects: capitalised words, of which none prevails."""
    words = [word for word in _LETTERS.findall(text[:5000]) if len(word) > 2]
    if sum(word.istitle() for word in words) <= 0.7 * len(words):
        return False
    phrases = list(zip(words, words[1:], words[2:], strict=False))
    return Counter(words).most_common(1)[0][1] < 0.3 * len(words) and 3 * len(set(phrases)) > len(phrases)


def _has_figures(words: list[str]) -> bool:
    """Whether it is data, such as times or scores."""
    figures = [word for word in words if word[0].isdigit()]
    return len(figures) > len(words) / 7 and len(set(figures)) >= 3


def _is_stuffed_line(line: str) -> bool:
    line = line[:1000]
    if len(set(line.split())) > 0.6 * (line.count(" ") + line.count(",") + 1):
        return False
    words = tokens(line)
    variety = len(set(words)) / max(1, len(words))
    if len(words) < _FEWEST_WORDS or variety > 0.4 or len(_CODE.findall(line)) > len(words) / 20:
        return False
    if _has_figures(words) or is_names(line):
        return False
    if line.count("-") > len(words) / 4:
        return False  # A list of names such as create-table and create-view.
    if variety < 0.15:
        return _repeats(line, fewest=8, share=0.04)
    return sum(map(_COMMON_FUNCTION_WORDS.__contains__, words)) < len(words) / 6 and _repeats(
        line, fewest=10, share=0.15, of=3
    )


def _repeats(text: str, *, fewest: int, share: float, of: int = 1) -> bool:
    """Whether the `of` commonest words each come at least `fewest` times on average, and make up `share` of it."""
    if len(text) < 4 * fewest or text.count(" ") < fewest - 1:
        return False
    counts = [count for _, count in Counter(_words(text)).most_common(of)]
    return sum(counts) >= fewest * of and counts[0] >= share * len(tokens(text))


def _words(text: str) -> list[str]:
    return [word for word in tokens(text) if len(word) > 2 and word.isalpha() and word not in _FUNCTION_WORDS]


def _hides_text(content: Content) -> bool:
    """Hidden sentences are usually a tooltip or a dialog. Hidden lists of words are not."""
    if not content.invisible_text:
        return False
    visible = sum(map(len, content.lines))
    for text in content.invisible_text.split("\n"):
        words = tokens(text)
        if len(words) < 15 or len(_CODE.findall(text)) > len(words) / 10 or len(_words(text)) < len(words) / 3:
            continue
        is_prose = sum(map(_COMMON_FUNCTION_WORDS.__contains__, words)) >= len(words) / 8 or _has_sentences(text, words)
        is_list = not is_prose and not _has_figures(words)
        if _is_stuffed_line(text) or (is_list and (len(text) > visible / 5 or _repeats(text, fewest=5, share=0.1))):
            return True
    return False


def _has_sentences(text: str, words: list[str]) -> bool:
    """Some languages have few function words. Their prose still has full stops, and seldom repeats a word."""
    return len(words) / 25 < len(_SENTENCE_END.findall(text)) < len(words) / 3 and len(set(words)) > 0.7 * len(words)


def _is_doorway(content: Content) -> bool:
    """Text for the crawler, on a page that visitors are sent away from or that only funnels them to one address."""
    if content.forwards_by_script:
        return sum(map(len, content.lines)) > 2 * _LONG_LINE and len(content.links) <= _DOORWAY_LINKS
    if len(content.links) < 10 or len(content.lines) > 200 or content.links[0].url != content.links[5].url:
        return False
    target, count = Counter(link.url for link in content.links).most_common(1)[0]
    texts = " ".join(link.text for link in content.links if link.url == target)
    return (
        count > 0.8 * len(content.links) and _repeats(texts, fewest=8, share=0.15) and not _has_figures(tokens(texts))
    )
