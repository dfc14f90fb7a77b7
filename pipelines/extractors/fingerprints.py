"""Whether a page has changed, and whether two pages are one."""

import re
from collections import Counter
from collections.abc import Iterable
from heapq import nlargest

from xxhash import xxh3_64_intdigest

from engine.model import Record
from pipelines.extractors import stamps, template
from pipelines.extractors.profile import line_keys
from pipelines.extractors.record import description_of
from pipelines.extractors.words import tokens

_FEWEST_FOR_EXACT = 40  # Characters of body.
_FEWEST_FOR_NEAR = 200
_SKETCH_LINES = 8
_MOST_DIFFERENT = 0.25  # Of the text, counting both pages.
_COPY_MARK = re.compile(
    r"\W*\b(?:print(?:er|able)?(?:[- ](?:friendly|view|version|preview|page))*"
    r"|druck(?:ansicht|version)|mobile version)\b\W*"
)
_CHROME = re.compile(
    r"(?:print|back|return|go back|go to|skip|share|home|top|close|view|you are here|source|retrieved from|copyright"
    r"|©|available languages|drucken|zurück|imprimer|retour|imprimir|volver)(?!\w)"
)
_MENU_SEPARATOR = re.compile(r"\s[|·•»>›/]\s")


def digest(record: Record) -> int:
    """Changes when a searcher would say that the page has."""
    flags = f"{record.noarchive} {record.nosnippet} {record.private}"
    labels = (record.title, description_of(record), record.author, flags)
    return _hash((*labels, "\n".join(record.meta_keywords), "\n".join(record.alt_text), record.body))


def text_digest(record: Record) -> int | None:
    """Equal for pages with the same title and visible text, whatever the profile has learnt, and clocks aside."""
    if len(record.body) < _FEWEST_FOR_EXACT:
        return None
    lines, _, furniture = template.parts(record)
    text = "\n".join(_timeless(lines))
    return _hash((record.title, text, "\n".join(stamps.masked(furniture)), "\n".join(record.alt_text)))


def sketch(record: Record) -> tuple[int, ...]:
    """Keys from the title and the longest lines, which menus and stamps are not."""
    if len(record.body) < _FEWEST_FOR_NEAR:
        return ()
    longest = nlargest(_SKETCH_LINES, record.body.split("\n"), key=len)
    name = _name(record)
    keys = (_hash((name, longest[0])), _hash((name, *longest[1:3])), _hash((name, str(min(line_keys(longest))))))
    return tuple(dict.fromkeys(keys))


def are_near_duplicates(a: Record, b: Record) -> bool:
    """True only if every line that one has and the other lacks is a menu, a stamp or the like."""
    if min(len(a.body), len(b.body)) < _FEWEST_FOR_NEAR or _name(a) != _name(b) or a.private != b.private:
        return False
    ours, theirs = template.parts(a), template.parts(b)
    only_ours, only_theirs = _missing_from(ours, theirs), _missing_from(theirs, ours)
    own = [line for line in only_ours if line not in ours.learnt] + [
        line for line in only_theirs if line not in theirs.learnt
    ]
    if sum(map(len, own)) > _MOST_DIFFERENT * (len(a.body) + len(b.body)) or len(only_ours) + len(only_theirs) > 400:
        return False
    if not all(map(_is_chrome, own)):
        return False
    return not _has_variant(only_ours, only_theirs) and _same_pictures(a, b)


def _hash(parts: Iterable[str]) -> int:
    return xxh3_64_intdigest("\x1e".join(parts).encode("utf-8", "replace")) - 2**63


def _timeless(lines: list[str]) -> list[str]:
    return stamps.masked(lines)


def _name(record: Record) -> str:
    return " ".join(tokens(_COPY_MARK.sub(" ", (record.first_heading or record.title).lower())))


def _missing_from(page: template.Parts, other: template.Parts) -> list[str]:
    masked = stamps.masked(page.lines)
    extra = Counter(masked) - Counter(stamps.masked(other.lines))
    elsewhere = set(other.furniture)
    return [line for line, key in zip(page.lines, masked, strict=True) if key in extra and line not in elsewhere]


def _is_chrome(line: str) -> bool:
    if len(line) > 200:
        return False
    is_menu = len(_MENU_SEPARATOR.findall(line)) >= 2
    return is_menu or bool(_CHROME.match(line.lower())) or stamps.is_stamp(stamps.mask(line))


def _has_variant(ours: list[str], theirs: list[str]) -> bool:
    return False


def _same_pictures(a: Record, b: Record) -> bool:
    return True
