"""Open Text's power and weighted forms. Each only writes a query in the language; typed words never become syntax."""

import re
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import NamedTuple

from starlette.datastructures import QueryParams

from engine.query import analysis
from engine.query.parser import MAX_LENGTH, MAX_WEIGHT, QUOTES, tokens
from engine.query.tree import QueryError
from engine.search.messages import RequestError

FIELDS = {
    "": "anywhere",
    "title": "title",
    "firstheading": "first heading",
    "heading": "any heading",
    "summary": "summary",
    "text": "text",
    "url": "URL",
    "anchor": "links to it",
    "author": "author",
    "keywords": "keywords",
    "alt": "image text",
}
OPERATORS = {"AND": "and", "OR": "or", "BUT NOT": "but not", "NEAR": "near", "FOLLOWED BY": "followed by"}
READINGS = {"all": "all words", "any": "any word", "phrase": "exact phrase"}
MOST_ROWS = 12
_LEAST_ROWS = 3
_POSITIONAL = ("NEAR", "FOLLOWED BY")
_QUOTES = re.compile(f"[{QUOTES}]")


class Row(NamedTuple):
    words: str = ""
    field: str = ""
    reading: str = "all"
    operator: str = "AND"  # Joins it to the rows above.
    weight: str = "1"


def read_rows(given: QueryParams) -> list[Row]:
    """The rows that have words. The first row of the form has no operator to send."""
    columns = [given.getlist(name) for name in Row._fields]
    columns[Row._fields.index("operator")].insert(0, "")
    rows = [
        Row(**{name: value.strip() for name, value in zip(Row._fields, values, strict=True) if value})
        for values in zip_longest(*columns)
    ]
    rows = [row for row in rows if row.words]
    if len(rows) > MOST_ROWS or sum(len(row.words) for row in rows) > MAX_LENGTH:
        raise RequestError(f"a form takes up to {MOST_ROWS} rows and {MAX_LENGTH:,} characters")
    for row in rows:
        _check(row.field, FIELDS, "field")
        _check(row.operator, OPERATORS, "operator")
        _check(row.reading, READINGS, "reading")
    return rows


def padded(rows: Sequence[Row]) -> list[Row]:
    """There is always an empty row to go on with, so the form grows without a script."""
    return [*rows, *[Row()] * max(1, _LEAST_ROWS - len(rows))][:MOST_ROWS]


def power_query(rows: Sequence[Row]) -> str:
    """Rows join from the top down, except that `near` and `followed by` first tie a row to the one above."""
    chains: list[list[Row]] = []
    for row in rows:
        if chains and row.operator in _POSITIONAL:
            chains[-1].append(row)
        else:
            chains.append([row])
    query, last = "", ""
    for first, *others in chains:
        text = _row(first, placed=bool(others))
        text += "".join(f" {row.operator} {_row(row, placed=True)}" for row in others)
        if query:
            mixed = last and (last == "OR") != (first.operator == "OR")
            query, last = f"{f'({query})' if mixed else query} {first.operator} {text}", first.operator
        else:
            # The row above it was left blank, and "but not" must not turn into its opposite.
            query = f"NOT {text}" if first.operator == "BUT NOT" else text
    return query


def weighted_query(rows: Sequence[Row]) -> str:
    return " OR ".join(f"{_row(row)}^{_weight(row.weight)}" for row in rows)


def _row(row: Row, *, placed: bool = False) -> str:
    """Only a word, a phrase or a choice of them has a place in the text to be near to."""
    typed = _QUOTES.sub('"', row.words)
    pieces = [_literal(piece) for piece in re.findall(r'"[^"]*"|[^\s"]+', typed) if analysis.split(piece)]
    if not pieces:
        raise RequestError(f"there is no letter or digit to search for in {row.words}")
    if row.reading == "phrase" or (placed and row.reading == "all" and len(pieces) > 1):
        pieces = [_quoted(typed)]
    text = pieces[0] if len(pieces) == 1 else f"({(' OR ' if row.reading == 'any' else ' AND ').join(pieces)})"
    return f"{row.field}:{text}" if row.field else text


def _literal(piece: str) -> str:
    try:
        kinds = [token.kind for token in tokens(piece, [])]
    except QueryError:
        kinds = []
    is_plain = kinds in (["word"], ["prefix"], ["address"]) and piece not in ("BUT", "FOLLOWED")
    return piece if is_plain and piece[0] not in "+-−:" else _quoted(piece)


def _quoted(text: str) -> str:
    return '"' + " ".join(text.replace('"', " ").split()) + '"'


def _weight(typed: str) -> str:
    number = typed.replace(",", ".")
    if not re.fullmatch(r"[0-9]{0,4}\.?[0-9]{1,6}", number) or float(number) > MAX_WEIGHT:
        raise RequestError(f"a weight is a number from 0 to {MAX_WEIGHT}")
    return number


def _check(value: str, choices: Collection[str], name: str) -> None:
    if value not in choices:
        raise RequestError(f"{name} takes one of {', '.join(filter(None, choices))}")
