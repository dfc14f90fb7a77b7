"""A tree to the scored query that is sent, kept within the clauses and levels that a server accepts."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from engine.query.compiler import Compiler, stem_fields
from engine.query.dsl import MAX_CLAUSES, MAX_LEVELS, Json, clause_count, levels
from engine.query.proximity import is_chain
from engine.query.tree import Group, Near, Note, QueryError, Term, is_plain, walk, wanted_terms
from engine.search import ranking

_HEADROOM = 50  # For privacy, pins and facets.
_LEVELS_AROUND = 8  # Four factors and the ranking's `bool` hold the matching, and privacy and meaning add theirs.
_LEAST_MATCHED = 8
_LARGE_CHAIN = "The chain is large, so it may miss pages that repeat one of its middle words."
_FEWER_MATCHED = "The question is long, so only pages with one of its {} longest words are ranked."
_CUT_SHORT = "The question is long, so the words from here on were left out."


class TooManyPartsError(QueryError):
    pass


class QueryPlan(NamedTuple):
    query: Json
    matching: Json
    parts: ranking.Parts
    compiler: Compiler  # The one whose clauses fit.
    notes: tuple[Note, ...] = ()


def plan(tree: Group, compiler: Compiler) -> QueryPlan:
    """A long query first loses the finer parts of its ranking, and a large chain then its looser matches."""
    if fitting := _fitting(tree, tree, compiler):
        return fitting
    if chain := next((node for node in walk(tree) if isinstance(node, Near) and is_chain(node)), None):
        compiler = replace(compiler, analyse=None)
        if fitting := _fitting(tree, tree, compiler):
            return fitting._replace(notes=(Note(_LARGE_CHAIN, chain.start),))
    if _is_too_deep(compiler.compile(tree)):
        place = max((term.start for term in wanted_terms(tree)), default=0)
        raise QueryError("the query nests deeper than the server takes. Use fewer brackets", place)
    if compiler.match_any and (fitting := _long_question(tree, compiler)):
        return fitting
    places = [node.start for node in walk(tree) if isinstance(node, Near)] or [t.start for t in wanted_terms(tree)]
    raise TooManyPartsError("the query has more parts than the server takes. Use fewer words", max(places, default=0))


def plain_words_query(text: str, languages: Sequence[str]) -> Json:
    """The same ranking for text that only the server sees."""
    every_word = {"query": text, "fields": stem_fields(languages), "default_operator": "and", "flags": "WHITESPACE"}
    return ranking.scored([{"simple_query_string": every_word}], ranking.text_parts(text, languages))


def mustache(body: Json) -> str:
    """`{{q}}` may stand in the body's text. `n` and `from` page through the results."""
    paging = '{"size": {{n}}{{^n}}10{{/n}}, "from": {{from}}{{^from}}0{{/from}}, '
    return paging + json.dumps(body).removeprefix("{")


def _long_question(tree: Group, compiler: Compiler) -> QueryPlan | None:
    """Ranking by a word takes far fewer clauses than matching it, so only the longest words need admit a page."""
    plain = [part for part in tree.children if isinstance(part, Term) and is_plain(part)]
    for ranked in _shrinking(len(plain), 1):
        longest = sorted(plain[:ranked], key=lambda term: -len(term.text))
        asked = _without(tree, plain[ranked:])
        for matched in _shrinking(ranked, min(ranked, _LEAST_MATCHED)):
            if fitting := _fitting(asked, _without(asked, longest[matched:]), compiler, (True,)):
                notes = [Note(_FEWER_MATCHED.format(matched))] if matched < ranked else []
                notes += [Note(_CUT_SHORT, term.start) for term in plain[ranked : ranked + 1]]
                return fitting._replace(notes=tuple(notes))
    return None


def _is_too_deep(matching: Json) -> bool:
    return levels(matching) + _LEVELS_AROUND > MAX_LEVELS


def _shrinking(count: int, least: int) -> Iterator[int]:
    while count > least:
        yield count
        count = count * 2 // 3
    yield least


def _without(tree: Group, terms: Sequence[Term]) -> Group:
    dropped = set(terms)
    return Group(tuple(part for part in tree.children if part not in dropped))


def _fitting(
    ranked: Group, matched: Group, compiler: Compiler, leans: Sequence[bool] = (False, True)
) -> QueryPlan | None:
    matching = compiler.compile(matched)
    if _is_too_deep(matching):
        return None
    for lean in leans:
        parts = ranking.term_parts(wanted_terms(ranked), compiler.languages, match_any=compiler.match_any, lean=lean)
        query = ranking.scored([matching], parts)
        if clause_count(query) <= MAX_CLAUSES - _HEADROOM:
            return QueryPlan(query, matching, parts, compiler)
    return None
