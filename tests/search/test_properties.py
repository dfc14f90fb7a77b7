"""The node against a brute-force matcher, on random pages and queries. The matcher shares no code with the product."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.query.tree import QueryError
from tests.search.library import page

STEMS = {"cat": "cat", "cats": "cat", "car": "car", "dog": "dog", "dogs": "dog", "the": "the", "of": "of", "emu": "emu"}
WORDS = list(STEMS)
FIELDS = {"title": "title", "text": "body", "heading": "headings"}


def random_page(rng):
    lengths = {"title": [3], "body": [rng.randint(0, 14)], "headings": [2] * rng.randint(0, 2)}
    return {field: [rng.choices(WORDS, k=length) for length in each] for field, each in lengths.items()}


def random_operand(rng, kinds=("word", "word", "phrase", "prefix", "either"), choices=("word", "phrase", "prefix")):
    kind = rng.choice(kinds)
    if kind == "either":
        return kind, random_operand(rng, choices), random_operand(rng, choices)
    values = {
        "word": rng.choice(WORDS),
        "phrase": rng.choices(WORDS, k=rng.randint(1, 2)),
        "prefix": rng.choice(["ca", "d", "cats"]),
    }
    return kind, values[kind]


def random_chain(rng, length):
    if length == 1:
        return random_operand(rng)
    right = rng.choice([1, 1, length - 1])
    return "near", random_chain(rng, length - right), random_chain(rng, right), rng.randint(0, 3), rng.random() < 0.5


def random_query(rng, depth):
    kind = rng.choice(
        ["operand", "near", "near", *["AND", "OR", "NOT", "BUT NOT", "space", "minus", "field"] * (depth > 0)]
    )
    if kind == "operand":
        return random_operand(rng)
    if kind == "near":
        return random_chain(rng, rng.choice([2, 2, 3]))
    if kind == "field":
        return kind, rng.choice(list(FIELDS)), random_query(rng, depth - 1)
    return kind, random_query(rng, depth - 1), random_query(rng, depth - 1)


def written(node):
    match node:
        case "word", word:
            return word
        case "phrase", words:
            return f'"{" ".join(words)}"'
        case "prefix", start:
            return f"{start}*"
        case "near", left, right, distance, ordered:
            last = f"({written(right)})" if right[0] == "near" else written(right)
            return f"{written(left)} {'FOLLOWED BY' if ordered else 'NEAR'}/{distance} {last}"
        case "field", name, inner:
            return f"{name}:({written(inner)})"
        case "either", left, right:
            return f"({written(left)} OR {written(right)})"
        case kind, left, right:
            operator = {"space": " ", "minus": " -"}.get(kind, f" {kind} ")
            return f"({written(left)}){operator}({written(right)})"


def places(node, text):
    """Every (first, last) stretch of the text that the node matches."""
    match node:
        case "word", word:
            return {(n, n) for n, found in enumerate(text) if STEMS[found] == STEMS[word]}
        case "phrase", words:
            return {(n, n + len(words) - 1) for n in range(len(text)) if text[n : n + len(words)] == words}
        case "prefix", start:
            return {(n, n) for n, found in enumerate(text) if found.startswith(start)}
        case "either", left, right:
            return places(left, text) | places(right, text)
        case "near", left, right, distance, ordered:
            one, other = places(left, text), places(right, text)
            return followed(one, other, distance) | (set() if ordered else followed(other, one, distance))


def followed(firsts, seconds, distance):
    return {(a[0], b[1]) for a in firsts for b in seconds if 0 <= b[0] - a[1] - 1 <= distance}


def holds(node, fields, within=None):
    match node:
        case "field", name, inner:
            return holds(inner, fields, FIELDS[name])
        case "AND" | "space", left, right:
            return holds(left, fields, within) and holds(right, fields, within)
        case "OR", left, right:
            return holds(left, fields, within) or holds(right, fields, within)
        case "NOT" | "BUT NOT" | "minus", left, right:
            return holds(left, fields, within) and not holds(right, fields, within)
    return any(places(node, text) for field, texts in fields.items() if within in (None, field) for text in texts)


def record(name, fields):
    title, body, headings = ([" ".join(text) for text in fields[field]] for field in ("title", "body", "headings"))
    return page(name, body[0], title=title[0], headings=tuple(headings))


@pytest.mark.parametrize("seed", range(3))
def test_the_node_returns_exactly_what_brute_force_does(new_library, seed):
    rng = random.Random(seed)
    corpus = {f"p{number}": random_page(rng) for number in range(80)}
    library = new_library(*(record(name, fields) for name, fields in corpus.items()))
    sizes = set()
    for _ in range(120):
        query = random_query(rng, depth=2)
        expected = {name for name, fields in corpus.items() if holds(query, fields)}
        assert library.matches(written(query)) == expected, written(query)
        sizes.add(len(expected))
    assert len(sizes) > 30


def test_chains_match_wherever_their_words_can_be_placed(new_library):
    rng = random.Random(0)
    texts = {f"p{n}": rng.choices(WORDS, weights=[4, 1, 1, 4, 1, 2, 1, 1], k=rng.randint(4, 12)) for n in range(200)}
    library = new_library(*(page(name, " ".join(text)) for name, text in texts.items()))
    sizes = set()
    for _ in range(100):
        chain = random_chain(rng, rng.choice([3, 3, 4]))
        expected = {name for name, text in texts.items() if places(chain, text)}
        assert library.matches(f"text:({written(chain)})") == expected, written(chain)
        sizes.add(len(expected))
    assert len(sizes) > 15


@pytest.fixture(scope="module")
def mixed(new_library):
    library = new_library(page("a", "cat dog 東京 C++", title="cat"), page("b", "Häuser", language="de"))
    library.add_linked("https://example.net/cat.png", "cat", image=True)
    return library


FRAGMENTS = [
    *'()"“”*^+-:/\\.,_#{}[]~!&|%',
    *[" "] * 12,
    *(
        "AND",
        "OR",
        "NOT",
        "BUT NOT",
        " NEAR ",
        " NEAR/2 ",
        " FOLLOWED BY ",
        "^2",
        "^0",
        "cat",
        "Dog",
        "ca*",
        "C++",
        "東京",
    ),
    *("title:", "text:", "url:", "site:", "link:", "type:", "lang:", "after:", "0001", "http://", "a.b", "x" * 300),
    *("\x00", "\ud800", "\u0301", "\u00ad", "ـ", "ß", "İ", "ﬁ", "ספר", "😀"),
]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join) | st.text(max_size=30),
    st.sampled_from(["all", "any"]),
    st.booleans(),
)
def test_no_string_makes_the_server_refuse(mixed, query, match, extras):
    options = {"linked": "include", "match_case": True, "explain": True, "related": True} if extras else {}
    try:
        found = mixed.search(query, match=match, **options)
    except QueryError as error:
        assert 0 <= error.position <= len(query)
    else:
        assert all(0 <= result.score <= 1000 for result in found.results)
    assert len(mixed.service.complete(query).completions) <= 8


@pytest.mark.parametrize(
    "query",
    [
        " ".join(f"w{n}" for n in range(400)),
        " OR ".join(f'"w{n} x"' for n in range(150)),
        "東京大学" * 400,
        "a." * 900,
        " NEAR ".join(['("a b" OR "c d" OR "e f" OR g.h)'] * 4),
        " FOLLOWED BY ".join(['("a b" OR "c d" OR "e f" OR g)'] * 8),
        " ".join(f"site:h{n}.org/a" for n in range(120)),
        "site:a.org/" + "é" * 900,
        "é" * 200 + "* NEAR a",
        "𐐀" * 200 + "*",
        "(" * 19 + "a" + " -b)" * 19,
        "-(a " * 10,
    ],
    ids=lambda query: query[:20],
)
@pytest.mark.parametrize("match", ["all", "any"])
def test_queries_at_the_limits_are_run_or_refused_by_us(mixed, query, match):
    try:
        assert mixed.search(query, match=match).total <= 2
    except QueryError as error:
        assert 0 <= error.position < len(query)
