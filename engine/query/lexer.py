"""Text to tokens. Every string has a reading, and whatever was guessed gets a note."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from engine.query import words
from engine.query.fields import TEXT_FIELDS
from engine.query.filters import FILTERS
from engine.query.tree import Note, QueryError

MAX_LENGTH = 2000
MAX_DISTANCE = 1000  # The mapping leaves a wider gap between two headings, or two link texts.
MAX_WEIGHT = 1000
DEFAULT_DISTANCE = 10

QUOTES = '"“”„‟«»＂「」『』'
_END = rf"(?=[\s(){QUOTES}]|$)"
_TOKEN = re.compile(
    rf"""(?P<open>\() | (?P<close>\))
    | [{QUOTES}] (?P<phrase>[^{QUOTES}]*) (?P<shut>[{QUOTES}])?
    | (?P<near>NEAR|FOLLOWED\s+BY) (?:/(?P<distance>[^\s(){QUOTES}]*))? {_END}
    | (?P<operator>AND|OR|NOT|BUT\s+NOT) {_END}
    | (?<![^\s(:]) (?P<sign>[-+−]) (?=[^-+\s)])
    | \^ (?P<weight>[0-9]*[.,]?[0-9]+) {_END}
    | (?P<field>(?i:{"|".join([*TEXT_FIELDS, *FILTERS])})) :(?!:)
    | (?P<address>(?:[A-Za-z]{{2,10}}://|www\.) (?:[^\s(){QUOTES}^]|\([^\s()]*\))+)
    | (?P<word>(?:[^\s(){QUOTES}]+?) (?:\(\))?) (?=\^[0-9]*[.,]?[0-9]+{_END}|[\s(){QUOTES}]|$)""",
    re.VERBOSE,
)
# Controls are spaces, and so are lone surrogates, which no server takes. Each swap keeps the positions.
_BLANKS = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff\ufeff]")
_HEBREW_ABBREVIATION = re.compile(r'(?<=[א-ת])"(?=[א-ת])')


class Token(NamedTuple):
    kind: str  # ( ) + - ^ AND OR NOT NEAR FOLLOWED field word phrase prefix address
    text: str
    start: int
    end: int
    number: float = 0


def tokens(query: str, notes: list[Note]) -> Iterator[Token]:
    if len(query) > MAX_LENGTH:
        raise QueryError(f"a query takes up to {MAX_LENGTH:,} characters", MAX_LENGTH)
    query = _HEBREW_ABBREVIATION.sub("״", _BLANKS.sub(" ", query)).replace("（", "(").replace("）", ")")
    for found in _TOKEN.finditer(query):
        kind, text, number = _read(found, notes)
        yield Token(kind, words.composed(text), found.start(), found.end(), number)


def _read(found: re.Match[str], notes: list[Note]) -> tuple[str, str, float]:
    text, start = found[0], found.start()
    if found["phrase"] is not None:
        if not found["shut"]:
            notes.append(Note("This quote is not closed, so the phrase runs to the end.", start))
        return "phrase", found["phrase"].strip(), 0
    if found["near"]:
        distance = str(DEFAULT_DISTANCE) if found["distance"] is None else found["distance"]
        if not re.fullmatch(r"[0-9]{1,4}", distance) or int(distance) > MAX_DISTANCE:
            raise QueryError(f"a distance is a whole number from 0 to {MAX_DISTANCE}, as in NEAR/5", start)
        return found["near"].split()[0], text, int(distance)
    if found["operator"]:
        return text.split()[-1], text, 0
    if found["weight"]:
        weight = float(found["weight"].replace(",", "."))
        if weight > MAX_WEIGHT:
            raise QueryError(f"a weight is a number from 0 to {MAX_WEIGHT}", start)
        return "^", text, weight
    if found["field"]:
        return "field", found["field"].lower(), 0
    if found["address"]:
        return "address", text, 0
    if found["word"]:
        return ("prefix" if text.rstrip(",;").endswith("*") else "word"), text, 0
    return text.replace("−", "-"), text, 0
