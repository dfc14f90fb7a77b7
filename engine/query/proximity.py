"""NEAR, FOLLOWED BY and the other terms that need positions, as `intervals` queries."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from os.path import commonprefix

from engine.query import analysis
from engine.query.dsl import MAX_CLAUSES, Json, any_of, clause_count
from engine.query.fields import PAGE_FIELDS, STEMMED_SECTIONS, fence
from engine.query.tree import Near, Node, Or, QueryError, Term, walk

# The index's words that start with a prefix, by prefix and field.
Vocabulary = Mapping[tuple[str, str], Sequence[str]]
MAX_PREFIXES = 10  # Each costs a look-up in every field.
_WORDS_PER_PREFIX = 100  # Lucene fails past 128, and a crawl may add some before the search runs.
Analyse = Callable[[str, str], Sequence[str]]  # A field and a text, to the index's terms for it.
_ANY_DISTANCE = 10**9
# One way to match: its spans in order, each with the most words that may stand before it.
_Way = list[tuple[int, Json]]


def positional_prefixes(tree: Node) -> list[Term]:
    """The prefixes whose words must be looked up before the tree is compiled."""
    in_near = {inner for node in walk(tree) if isinstance(node, Near) for inner in walk(node)}
    prefixes = (node for node in walk(tree) if isinstance(node, Term) and node.kind == "prefix")
    found = [term for term in prefixes if term in in_near or len(analysis.exact_split(term.text)) > 1]
    if len(found) > MAX_PREFIXES:
        raise QueryError(f"up to {MAX_PREFIXES} prefixes can stand in NEAR or after punctuation", found[-1].start)
    return found


def positional(
    node: Near | Term, languages: Sequence[str], vocabulary: Vocabulary, analyse: Analyse | None = None
) -> Json:
    """Without `analyse`, a chain goes on only from the tightest stretch of its earlier parts."""
    terms = [term for term in walk(node) if isinstance(term, Term)]
    named = {term.field for term in terms if term.field}
    if len(named) > 1:
        raise QueryError("words can be near each other only within one field", node.start)
    if _size(node) > MAX_CLAUSES // 2:
        raise QueryError("this chain has more parts than the server takes. Use fewer words", node.start)
    field = named.pop() if named else None
    stems = [f"stems.{language}" for language in languages]
    rules = []
    for name in [field] if field else PAGE_FIELDS:
        # The body's stems share its positions. The sections after them serve a query that names no field.
        stemmed = [(other, field) for other in stems] if name == "body" else []
        rules.append((name, _rule(node, name, [(f"{name}.stem", None), *stemmed], vocabulary)))
    if field in STEMMED_SECTIONS[1:] and all(term.kind == "word" for term in terms):
        rules += [(other, _rule(node, other, [(other, field)], vocabulary)) for other in stems]
    intervals = any_of([{"intervals": {name: rule}} for name, rule in rules])
    if analyse is None or not is_chain(node) or clause_count(intervals) > MAX_CLAUSES:
        return intervals
    return any_of([Spans(name, analyse, vocabulary).query(rule) for name, rule in rules])


def is_chain(node: Node) -> bool:
    return isinstance(node, Near) and sum(isinstance(inner, Near) for inner in walk(node)) > 1


def stems_in_section(text: str, field: str, section: str | None) -> Json:
    rule = _words(text)
    rule["match"]["use_field"] = field
    if section:
        closing = {"match": {"query": fence(section), "use_field": field}}
        if number := STEMMED_SECTIONS.index(section):
            opening = {"match": {"query": fence(STEMMED_SECTIONS[number - 1]), "use_field": field}}
            rule["match"]["filter"] = {"contained_by": {"all_of": {"intervals": [opening, closing], "ordered": True}}}
        else:
            rule["match"]["filter"] = {"before": closing}
    return rule


def _size(node: Node) -> int:
    """How many terms its rule names."""
    if not isinstance(node, Near | Or):
        return 1
    return sum(map(_size, node.children)) * (2 if isinstance(node, Near) and not node.ordered else 1)


def _rule(node: Node, field: str, stems: list[tuple[str, str | None]], vocabulary: Vocabulary) -> Json:
    match node:
        case Near(children, distance, ordered):
            left, right = (_rule(child, field, stems, vocabulary) for child in children)
            # An unordered rule would let one word of the page stand for both sides.
            orders = [[left, right]] if ordered else [[left, right], [right, left]]
            return _either([_in_order(order, distance) for order in orders])
        case Or(children):
            return _either([_rule(child, field, stems, vocabulary) for child in children])
        case Term(text, "prefix"):
            *head, last = analysis.exact_split(text)
            ending = _either(_prefix_rules(last, sorted(vocabulary.get((last, field), ()))))
            return _in_order([_words(" ".join(head)), ending], 0) if head else ending
        case Term(text, "word") if "_" not in text or field.startswith("stems."):
            return _either(
                [stems_in_section(text, *place) for place in (stems[:1] if len(analysis.split(text)) > 1 else stems)]
            )
        case Term(text):
            return _words(text)
    raise AssertionError(f"the parser lets no {node} into NEAR")


def _prefix_rules(prefix: str, known: Sequence[str]) -> list[Json]:
    """A prefix of too many words is split into longer ones."""
    if len(known) <= _WORDS_PER_PREFIX:
        return [{"prefix": {"prefix": prefix}}]
    length = len(commonprefix(list(known))) + 1  # noqa: RUF071
    rules = []
    for start, group in groupby(known, key=lambda word: word[:length]):
        rules += [_words(start)] if len(start) < length else _prefix_rules(start, list(group))
    return rules


def _words(text: str) -> Json:
    return {"match": {"query": text, "ordered": True, "max_gaps": 0}}


def _in_order(rules: list[Json], gaps: int) -> Json:
    return {"all_of": {"intervals": rules, "ordered": True, "max_gaps": gaps}}


def _either(rules: list[Json]) -> Json:
    return rules[0] if len(rules) == 1 else {"any_of": {"intervals": rules}}


@dataclass(frozen=True)
class Spans:
    """An `intervals` rule as span queries, for chains of three parts or more.

    Intervals keep only the tightest stretches, so `a FOLLOWED BY b FOLLOWED BY/0 c` would miss "a b b c". Spans keep
    every start, with its earliest end. Nested from the right, with parts of one length each, they miss nothing.
    """

    field: str
    analyse: Analyse
    vocabulary: Mapping[tuple[str, str], Sequence[str]]

    def query(self, rule: Json) -> Json:
        ways = self._ways(rule)
        return _span_or([_nested(way) for way in ways]) if ways else {"match_none": {}}

    def _ways(self, rule: Json) -> list[_Way]:
        ((kind, body),) = rule.items()
        if kind == "match":
            field = body.get("use_field", self.field)
            terms = [self._placed(field, term, body.get("filter")) for term in self.analyse(field, body["query"])]
            return [[(0, term) for term in terms]] if terms else []
        if kind == "prefix":
            known = {word for (_, field), found in self.vocabulary.items() if field == self.field for word in found}
            prefix = analysis.fold(body["prefix"])
            terms = [_term(self.field, word) for word in sorted(known) if analysis.fold(word).startswith(prefix)]
            return [[(0, _span_or(terms))]] if terms else []
        parts = [self._ways(part) for part in body["intervals"]]
        if kind == "any_of":
            single = [way[0][1] for ways in parts for way in ways if len(way) == 1]
            longer = [way for ways in parts for way in ways if len(way) > 1]
            return [[(0, _span_or(single))], *longer] if single else longer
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
            return _span_near([_span_near(row, 0), _nested(way[place:])], gap)
        row.append(span)
    return _span_near(row, 0)


def _span_near(spans: list[Json], gap: int) -> Json:
    return spans[0] if len(spans) == 1 else {"span_near": {"clauses": spans, "slop": gap, "in_order": True}}


def _span_or(spans: list[Json]) -> Json:
    return spans[0] if len(spans) == 1 else {"span_or": {"clauses": spans}}


def _term(field: str, term: str) -> Json:
    return {"span_term": {field: term}}
