"""Elasticsearch refuses a query of more than 30 levels. OpenSearch does not, so the levels are counted here."""

import pytest

from engine.query.compiler import Compiler
from engine.query.parser import parse
from engine.query.tree import QueryError
from engine.search.plan import plan
from engine.search.ranking import Scorer

COMPOUND = {"bool", "function_score", "dis_max", "constant_score", "span_near", "span_or", "span_not"}
LEAF_AND_WRAPPERS = 4  # The innermost query, and the three that privacy and meaning put around a plan.


def depth(value):
    if isinstance(value, dict):
        return max((depth(inner) + (key in COMPOUND) for key, inner in value.items()), default=0)
    return max(map(depth, value), default=0) if isinstance(value, list) else 0


@pytest.mark.parametrize("opening", ["a{0} OR b{0} (", "a{0} AND (b{0} OR ", "a{0} OR b{0} AND c{0} d{0} OR ("])
@pytest.mark.parametrize("match_any", [False, True])
def test_nested_brackets_stay_within_the_limit_or_are_refused(opening, match_any):
    accepted = []
    for count in range(1, 21):
        query = "".join(opening.format(number) for number in range(count)) + "z" + ")" * count
        try:
            planned = plan(parse(query).tree, Compiler(match_any=match_any, match_case=True), Scorer(()))
        except QueryError:
            continue
        accepted.append(count)
        assert depth(planned.query) + LEAF_AND_WRAPPERS <= 30
    assert accepted[:6] == [1, 2, 3, 4, 5, 6]


def test_twelve_brackets_fit_and_too_many_are_named():
    plan(parse("".join(f"a{n} OR b{n} (" for n in range(12)) + "z").tree, Compiler(), Scorer(()))
    with pytest.raises(QueryError, match="fewer brackets"):
        plan(parse("a OR b (" * 20 + "Y OR Z c").tree, Compiler(match_any=True, match_case=True), Scorer(()))
