"""An `intervals` rule as span queries, for chains of three parts or more.

Intervals keep only the tightest stretches, so `a FOLLOWED BY b FOLLOWED BY/0 c` would miss "a b b c". Spans keep every
start, with its earliest end. Nested from the right, and with parts of one length each, they therefore miss nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from engine.query import words
from engine.query.dsl import Json

Analyse = Callable[[str, str], Sequence[str]]  # A field and a text, to the index's terms for it.
_ANY_DISTANCE = 10**9
# One way to match: its spans in order, each with the most words that may stand before it.
_Way = list[tuple[int, Json]]


@dataclass(frozen=True)
class Spans:
    field: str
    analyse: Analyse
    vocabulary: Mapping[tuple[str, str], Sequence[str]]

    def query(self, rule: Json) -> Json:
        ways = self._ways(rule)
        return _either([_nested(way) for way in ways]) if ways else {"match_none": {}}

    def _ways(self, rule: Json) -> list[_Way]:
        ((kind, body),) = rule.items()
        if kind == "match":
            field = body.get("use_field", self.field)
            terms = [self._placed(field, term, body.get("filter")) for term in self.analyse(field, body["query"])]
            return [[(0, term) for term in terms]] if terms else []
        if kind == "prefix":
            known = {word for (_, field), found in self.vocabulary.items() if field == self.field for word in found}
            prefix = words.fold(body["prefix"])
            terms = [_term(self.field, word) for word in sorted(known) if words.fold(word).startswith(prefix)]
            return [[(0, _either(terms))]] if terms else []
        parts = [self._ways(part) for part in body["intervals"]]
        if kind == "any_of":
            single = [way[0][1] for ways in parts for way in ways if len(way) == 1]
            longer = [way for ways in parts for way in ways if len(way) > 1]
            return [[(0, _either(single))], *longer] if single else longer
        return [[*left, (body["max_gaps"], right[0][1]), *right[1:]] for left in parts[0] for right in parts[1]]

    def _placed(self, field: str, term: str, fences: Json | None) -> Json:
        """The term in its section of a field of stems, passing for a term of the field that the whole query names."""
        span = _term(field, term)
        if fences:
            around = [fences["before"]] if "before" in fences else fences["contained_by"]["all_of"]["intervals"]
            *opening, closing = around
            for side, rule in (("pre", closing), *(("post", rule) for rule in opening)):
                fence = _term(field, *self.analyse(field, rule["match"]["query"]))
                span = {"span_not": {"include": span, "exclude": fence, side: _ANY_DISTANCE}}
        return span if field == self.field else {"span_field_masking": {"query": span, "field": self.field}}


def _nested(way: _Way) -> Json:
    """Words in a row stay side by side, which keeps a long phrase from nesting deeper than servers allow."""
    row = [way[0][1]]
    for place, (gap, span) in enumerate(way[1:], start=1):
        if gap:
            return _in_order([_in_order(row, 0), _nested(way[place:])], gap)
        row.append(span)
    return _in_order(row, 0)


def _in_order(spans: list[Json], gap: int) -> Json:
    return spans[0] if len(spans) == 1 else {"span_near": {"clauses": spans, "slop": gap, "in_order": True}}


def _either(spans: list[Json]) -> Json:
    return spans[0] if len(spans) == 1 else {"span_or": {"clauses": spans}}


def _term(field: str, term: str) -> Json:
    return {"span_term": {field: term}}
