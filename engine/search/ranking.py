"""A score is a sum of named parts, times named factors.

The parts are all BM25 and the rest multiplies, because BM25's scale differs between servers.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from engine.query import analysis, filters
from engine.query.dsl import Json, multi_match
from engine.query.tree import Term

Parts = dict[str, list[Json]]
Weights = Mapping[str, float]

# Each word, with any ending.
WORDS = {
    "title": 0.1,
    "headings": 0.25,
    "anchors": 0.25,
    "body": 1.0,
    "summary": 0.25,
    "url_words": 0.5,
    "alt_text": 0.1,
    "author": 0.5,
    "meta_keywords": 0.2,
    "boilerplate": 0.02,
}
# Each word just as it was typed.
EXACT = {"title": 0.1, "headings": 0.1, "anchors": 0.25, "body": 0.25}
# All the words in a row, and then close together.
PHRASE = {"title": 0.25, "headings": 0.5, "anchors": 1.0, "body": 0.5}
CLOSE = {"body": 2.0}
CLOSE_SLOP = 50
# A link whose whole text is the query, in any order.
WHOLE_LINK = {"anchors": 2.0}
# Each two neighbours of a long question.
PAIRS = {"body": 0.25}
LINKS = 0.05  # The share that a page gains each time that its PageRank grows e times.
VARIETY = 0.2  # The same for its number of different link texts, which a menu cannot raise.
DEMOTION = 0.1
JUNK: tuple[Json, Json] = ({"exists": {"field": "spam"}}, {"term": {"link_farm": True}})

_MAIN_FIELDS = ("title", "anchors", "body")
_NAMES = {"anchors": "link text", "body": "text", "url_words": "address", "boilerplate": "menus and footers"}
_FOR_ONE_WORD = {"proximity": "text", "phrase": "exact forms"}
_ADDRESS_POINTS = 1000
# Where only filters were given, the factors alone decide the order.
BASE = 1e-6


def text_parts(text: str, languages: Sequence[str], weight: float = 1, *, lean: bool = False) -> Parts:
    """The ranking of plain words. The server analyses the text, so it may be a template's placeholder."""
    parts: Parts = {}
    for name in _MAIN_FIELDS if lean else WORDS:
        share = {name: WORDS[name]}
        parts[_label(name)] = [
            _weighted("most_fields", text, share, weight, ".stem", analyzer=analysis.WITHOUT_STOP_WORDS)
        ]
    if not lean:
        if languages:
            # The better of the two readings counts, so a page gains nothing by having been stemmed twice.
            own = _weighted("best_fields", text, {f"stems.{code}": WORDS["body"] for code in languages}, weight)
            parts["text"] = [{"dis_max": {"queries": [*parts["text"], own]}}]
        parts["whole link text"] = [_weighted("most_fields", text, WHOLE_LINK, weight, ".whole")]
        parts["exact forms"] = [_weighted("most_fields", text, EXACT, weight)]
        parts["proximity"] = [_weighted("phrase", text, CLOSE, weight, ".stem", slop=CLOSE_SLOP)]
        parts["phrase"] = [_weighted("phrase", text, PHRASE, weight, tie_breaker=1)]
    return parts


def term_parts(terms: Iterable[Term], languages: Sequence[str], *, match_any: bool, lean: bool = False) -> Parts:
    parts: Parts = defaultdict(list)
    alike: dict[tuple[str | None, float], list[str]] = defaultdict(list)
    for term in terms:
        alike[term.field, term.weight].append(term.text)
        fields = {term.field: 1.0} if term.field else PHRASE
        if term.kind == "address":
            here = filters.at_address(filters.spellings(term.text))
            parts["address"].append({"constant_score": {"filter": here, "boost": _ADDRESS_POINTS}})
        elif term.kind == "prefix":
            parts["prefix"].append(_weighted("bool_prefix", term.text, fields, term.weight, tie_breaker=1))
        elif term.kind == "phrase" and not lean:
            parts["phrase"].append(_weighted("phrase", term.text, fields, term.weight, tie_breaker=1))
    for (field, weight), texts in alike.items():
        text = " ".join(texts)
        if field:
            forms = {field: 1.0, f"{field}.stem": 1.0}
            parts[_label(field)].append(_weighted("most_fields", text, forms, weight))
            continue
        for name, clauses in text_parts(text, languages, weight, lean=lean).items():
            parts[_FOR_ONE_WORD.get(name, name) if len(analysis.split(text)) == 1 else name] += clauses
        if match_any and not lean:
            parts["proximity"] += [_weighted("phrase", pair, PAIRS, weight, ".stem") for pair in _pairs(text)]
    return parts


def factors() -> dict[str, list[Json]]:
    """Each is a list of score functions to add up."""
    return {
        "PageRank": _growing_with("rank", LINKS),
        "variety of links": _growing_with("anchor_count", VARIETY),
        **{
            name: [{"filter": junk, "weight": DEMOTION}] for name, junk in zip(("spam", "link farm"), JUNK, strict=True)
        },
    }


def multiplied(query: Json, functions: list[Json]) -> Json:
    return {"function_score": {"query": query, "functions": functions, "score_mode": "sum", "boost_mode": "multiply"}}


def scored(conditions: Sequence[Json], parts: Parts) -> Json:
    clauses = [clause for part in parts.values() for clause in part]
    base = {"match_all": {"boost": BASE}}
    query: Json = {"bool": {"filter": list(conditions), "should": [*clauses, base], "minimum_should_match": 0}}
    for functions in factors().values():
        query = multiplied(query, functions)
    return query


def _weighted(kind: str, text: str, fields: Weights, weight: float, suffix: str = "", **options: object) -> Json:
    names = [f"{name}{suffix}^{share * weight:g}" for name, share in fields.items()]
    return multi_match(kind, text, names, **options)


def _growing_with(field: str, share: float) -> list[Json]:
    return [{"weight": 1}, {"field_value_factor": {"field": field, "modifier": "ln1p", "missing": 0}, "weight": share}]


def _label(field: str) -> str:
    return _NAMES.get(field, field.replace("_", " "))


def _pairs(text: str) -> list[str]:
    neighbours = pairwise(analysis.split(text.lower()))
    return list(dict.fromkeys(" ".join(pair) for pair in neighbours if analysis.STOP_WORDS.isdisjoint(pair)))
