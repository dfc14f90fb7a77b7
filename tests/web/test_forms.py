import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.query.parser import parse
from engine.query.tree import Filter, Near, Not, Or, Required, Term, walk
from engine.search.messages import RequestError
from engine.web.query_forms import Row, power_query, weighted_query


@pytest.mark.parametrize(
    ("rows", "query"),
    [
        ([Row("wolf spider", "title")], "title:(wolf AND spider)"),
        ([Row("wolf spider", reading="phrase")], '"wolf spider"'),
        ([Row("“egg sac” sil*", reading="any")], '("egg sac" OR sil*)'),
        ([Row("a"), Row("b", operator="OR"), Row("c", operator="BUT NOT")], "(a OR b) BUT NOT c"),
        ([Row("a"), Row("b"), Row("c", operator="OR"), Row("d")], "((a AND b) OR c) AND d"),
        ([Row("a"), Row("b c"), Row("d e", reading="any", operator="NEAR")], 'a AND "b c" NEAR (d OR e)'),
        ([Row("a", operator="BUT NOT")], "NOT a"),
        ([Row("NOT -x site:y (z")], '("NOT" AND "-x" AND "site:y" AND "(z")'),
    ],
)
def test_the_power_form_writes(rows, query):
    assert power_query(rows) == query


PIECES = [
    *'"“()（）^*:+-− \t\x00,/',
    "AND",
    "OR",
    "NOT",
    "BUT",
    "NEAR",
    "FOLLOWED",
    "BY",
    "site",
    "title",
    "2",
    "a",
    "www.",
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.sampled_from(["all", "phrase"]))
def test_typed_words_never_become_syntax(typed, reading):
    try:
        query = power_query([Row(typed, "text", reading), Row("last")])
    except RequestError:
        return
    nodes = list(walk(parse(query).tree))
    assert not any(isinstance(node, Filter | Near | Not | Or | Required) for node in nodes)
    *own, last = [(node.field, node.weight) for node in nodes if isinstance(node, Term)]
    assert (set(own), last) == ({("body", 1)}, (None, 1))


def test_the_weighted_form_writes():
    assert weighted_query([Row("a b", "title", weight="3"), Row("c", weight="0,5")]) == "title:(a AND b)^3 OR c^0.5"


def test_the_power_form_shows_its_query_and_keeps_its_rows(visitor, at):
    answer = visitor.get("/power", words=["silk", "", "web"], operator=["OR", "NEAR"], field=["", "title", ""])
    assert answer.all("//*[@id='written']") == ["silk NEAR web"]
    assert answer.results == at("orb")
    assert answer.all("//input[@name='words']/@value") == ["silk", "web", ""]
    assert answer.all("//select[@name='operator']/option[@selected]/@value") == ["NEAR", "AND"]


def test_weights_decide_the_order(visitor, at):
    for weights, order in (([9, 1], ("scorpion", "orb")), ([1, 9], ("orb", "scorpion"))):
        assert visitor.get("/weighted", words=["scorpions", "weavers"], weight=weights).results == at(*order)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"words": "a", "weight": "-1"}, "weight is a number"),
        ({"words": "a", "weight": "1 OR b"}, "weight is a number"),
        ({"words": "a", "field": "private"}, "Field takes one of"),
        ({"words": "?!"}, "no letter or digit"),
        ({"words": ["a"] * 13}, "up to 12 rows"),
    ],
)
def test_a_bad_form_says_what_is_wrong(visitor, fields, cause):
    answer = visitor.get("/weighted", **fields)
    assert answer.status == 400
    assert cause in answer.words
