"""From printed lines back to a title, headings, paragraphs, and the headers that run across the pages."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from pipelines.extractors.documents.draft import Draft

_LARGER = 1.15  # Times the size of the body's type.
_MAX_HEADING = 200
_MAX_PARAGRAPH = 2000
_RUNNING_PAGES = 3
_DIGITS = re.compile(r"\d+")
_UNSPACED = re.compile("[\u2e80-\u9fff\uff00-\uffef]{2}")  # Chinese and Japanese wrap anywhere.
_ITEM = re.compile(r"[•▪◦*–-]|\(?\d+[.)] ")
_SENTENCE_ENDS = tuple(".!?:。！？")


class Line(NamedTuple):
    text: str
    size: float


def arrange(pages: list[list[Line]], draft: Draft) -> None:
    letters: Counter[float] = Counter()
    for line in (line for page in pages for line in page):
        letters[line.size] += len(line.text)
    large = letters.most_common(1)[0][0] * _LARGER
    opening = [line for line in islice(_paragraphs(next(filter(None, pages)), large), 30) if _is_heading(line, large)]
    draft.shown_title = max(opening, key=lambda line: line.size).text if opening else ""
    for paragraph in _paragraphs(list(_body(pages, draft.furniture)), large):
        draft.add(paragraph.text)
        if _is_heading(paragraph, large):
            draft.headings.append(paragraph.text)


def _is_heading(line: Line, large: float) -> bool:
    return line.size > large and len(line.text) <= _MAX_HEADING and sum(map(str.isalpha, line.text)) > 1


def _body(pages: list[list[Line]], furniture: list[str]) -> Iterator[Line]:
    """Leaves out page numbers and running headers, so that a phrase is found across a page break."""
    edges = [{at: _masked(page[at]) for at in (0, len(page) - 1)} if len(page) > 4 else {} for page in pages]
    seen = Counter(line for edge in edges for line in set(edge.values()))
    least = max(_RUNNING_PAGES, len(pages) // 4)
    for page, edge in zip(pages, edges, strict=True):
        for at, line in enumerate(page):
            if at in edge and seen[edge[at]] >= least:
                furniture.append(line.text)
            else:
                yield line


def _masked(line: Line) -> Line:
    return Line(_DIGITS.sub("0", line.text), line.size)


def _paragraphs(lines: list[Line], large: float) -> Iterator[Line]:
    text, last = "", Line("", 0)
    for line in lines:
        if text and len(text) < _MAX_PARAGRAPH and _wraps(last, line, large):
            text += ("" if _UNSPACED.match(text[-1] + line.text[0]) else " ") + line.text
        else:
            if text:
                yield Line(text, last.size)
            text = line.text
        last = line
    if text:
        yield Line(text, last.size)


def _wraps(line: Line, following: Line, large: float) -> bool:
    if line.size != following.size or _ITEM.match(following.text):
        return False
    if line.size > large or following.text[0].islower():
        return True
    return len(line.text.encode()) > 45 and not line.text.endswith(_SENTENCE_ENDS)
