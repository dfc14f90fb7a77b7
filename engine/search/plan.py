"""A tree to the scored query that is sent, kept within the number of clauses that a server accepts."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from engine.query.compiler import Compiler, stem_fields
from engine.query.dsl import MAX_CLAUSES, Json, clause_count
from engine.query.tree import Group, Near, Note, QueryError, Term, is_plain, walk, wanted_terms
from engine.search import ranking

_HEADROOM = 50  # For privacy, pins and facets.


class Plan(NamedTuple):
    query: Json
    matching: Json
    parts: ranking.Parts
    notes: tuple[Note, ...] = ()


def plan(tree: Group, compiler: Compiler) -> Plan:
    """A long query first loses the finer parts of its ranking. A long question then loses its last words."""
    if fitting := _fitting(tree, compiler):
        return fitting
    plain = [part for part in tree.children if isinstance(part, Term) and is_plain(part)]
    kept = len(plain) if compiler.match_any else 0
    while (kept := kept * 4 // 5) > 0:
        dropped = set(plain[kept:])
        if fitting := _fitting(Group(tuple(part for part in tree.children if part not in dropped)), compiler):
            note = Note("The question is long, so the words from here on were left out.", plain[kept].start)
            return fitting._replace(notes=(note,))
    places = [node.start for node in walk(tree) if isinstance(node, Near)] or [t.start for t in wanted_terms(tree)]
    raise QueryError("the query has more parts than the server takes. Use fewer words", max(places, default=0))


def plain_words_query(text: str, languages: Sequence[str]) -> Json:
    """The same ranking for text that only the server sees."""
    every_word = {"query": text, "fields": stem_fields(languages), "default_operator": "and", "flags": "WHITESPACE"}
    return ranking.scored([{"simple_query_string": every_word}], ranking.text_parts(text, languages))


def mustache(body: Json) -> str:
    """`{{q}}` may stand in the body's text. `n` and `from` page through the results."""
    paging = '{"size": {{n}}{{^n}}10{{/n}}, "from": {{from}}{{^from}}0{{/from}}, '
    return paging + json.dumps(body).removeprefix("{")


def _fitting(tree: Group, compiler: Compiler) -> Plan | None:
    matching = compiler.compile(tree)
    for lean in (False, True):
        parts = ranking.term_parts(wanted_terms(tree), compiler.languages, match_any=compiler.match_any, lean=lean)
        query = ranking.scored([matching], parts)
        if clause_count(query) <= MAX_CLAUSES - _HEADROOM:
            return Plan(query, matching, parts)
    return None
