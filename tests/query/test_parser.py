import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.query import analysis
from engine.query.parser import parse
from engine.query.tree import Filter, Near, QueryError, Term


def shown(node):
    if isinstance(node, Term):
        text = {"phrase": '"{}"', "prefix": "{}*", "address": "<{}>"}.get(node.kind, "{}").format(node.text)
        return f"{node.field}:" * bool(node.field) + text + f"^{node.weight:g}" * (node.weight != 1)
    if isinstance(node, Filter):
        return f"{node.name}={node.value}"
    name = f"{'Then' if node.ordered else 'Near'}{node.distance}" if isinstance(node, Near) else type(node).__name__
    return f"{name.removeprefix('Group')}({' '.join(map(shown, node.children))})"


@pytest.mark.parametrize(
    ("query", "tree"),
    [
        ("a and b or not near c", "(a and b or not near c)"),
        ("a AND b OR c AND NOT d", "(Or(And(a b) And(c Not(d))))"),
        ("a OR b site:x.org -c", "(Or(a b) site=x.org Not(c))"),
        ("a BUT NOT b NEAR c", "(a Not(Near10(b c)))"),
        ("a NEAR/3 b FOLLOWED  BY c*", "(Then10(Near3(a b) c*))"),
        ("Title:(a text:b^3)^2", "((title:a^2 body:b^6))"),
        ('title: a url:"b c"^0,5', '(title:a url_words:"b c"^0.5)'),
        ("e-mail --verbose a - b +c", "(e-mail --verbose a b Required(c))"),
        ("text::wrap 12:30 x^y ANDROID", "(text::wrap 12:30 x^y ANDROID)"),
        ("(https://x.org/a_(b)) f()", "((<https://x.org/a_(b)>) f())"),
        ("„a b“ «c»", '("a b" "c")'),
        ("Ada’s l'école don't", "(Ada école don't)"),
    ],
)
def test_a_well_formed_query_has_this_tree_and_no_notes(query, tree):
    parsed = parse(query)
    assert (shown(parsed.tree), parsed.notes) == (tree, ())


@pytest.mark.parametrize(
    ("query", "tree", "position"),
    [
        ('a "b c', '(a "b c")', 2),
        ("a (b c", "(a (b c))", 2),
        ("a) b", "(a b)", 1),
        ("a AND", "(a)", 2),
        ("OR a", "(a)", 0),
        ("a NEAR", "(a)", 2),
        ("a title:", "(a)", 2),
        ("a *", "(a)", 2),
        ("a b*c", "(a b*c)", 2),
        ("NOT a", "(Not(a))", 0),
    ],
)
def test_a_slip_is_read_sensibly_with_a_note_at_the_spot(query, tree, position):
    parsed = parse(query)
    assert (shown(parsed.tree), [note.position for note in parsed.notes]) == (tree, [position])


@pytest.mark.parametrize(
    ("query", "position"),
    [
        ("", 0),
        ("?!", 0),
        ("a NEAR/x b", 2),
        ("a NEAR/1001 b", 2),
        ("(a AND b) NEAR c", 10),
        ("a NEAR NOT b", 7),
        ("a^5000", 1),
        ("(" * 21 + "a", 20),
        ("NOT " * 21 + "a", 80),
        ("a" * 2001, 2000),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_has_no_reading_is_refused_at_the_spot(query, position):
    with pytest.raises(QueryError) as raised:
        parse(query)
    assert raised.value.position == position


@given(st.text(st.characters(max_codepoint=0x3100, exclude_categories=())))
def test_any_text_gives_a_tree_or_a_position(query):
    try:
        positions = [note.position for note in parse(query).notes]
    except QueryError as error:
        positions = [error.position]
    assert all(0 <= position <= len(query) for position in positions)


@given(st.text("aC+#_ .é東"))
def test_exact_and_bare_words_share_their_positions(text):
    assert len(analysis.exact_split(text)) == len(analysis.split(text))
