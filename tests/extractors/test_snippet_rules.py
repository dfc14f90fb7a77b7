import pytest

from pipelines.extractors.fingerprints import digest
from pipelines.extractors.profile import SiteProfile
from pipelines.extractors.record import refine
from tests.extractors.pages import page, paragraphs, read, record


@pytest.mark.parametrize(
    ("markup", "stretches"),
    [
        ("<p>The code is <span data-nosnippet> secret  <b>one</b> </span> today.</p>", ("secret one",)),
        ("<div data-nosnippet=false><p>secret a<p>secret <i data-nosnippet>b</i></div>", ("secret a", "secret b")),
        ("<pre>x  <span data-nosnippet>secret  y\nsecret z</span></pre>", ("secret  y", "secret z")),
        (
            "<table><tr data-nosnippet><td>secret<td>2<tr><td>a<td data-nosnippet>secret</table>",
            ("secret\t2", "secret"),
        ),
        ("<p>A <span data-nosnippet>secret <button>Copy</button> cafe\u0301</span></p>", ("secret Copy café",)),
    ],
)
def test_unquotable_text_is_searchable_but_never_in_the_summary(markup, stretches):
    built = record(page(markup + paragraphs(1)))
    assert built.unquotable == stretches
    assert all(any(stretch in line for line in built.body.split("\n")) for stretch in stretches)
    for each in (built, refine(built, SiteProfile())):
        assert each.summary
        assert "secret" not in f"{each.summary} {each.first_lines}"


def test_the_mark_holds_from_outside_the_content_and_against_a_description():
    html = "<meta name=description content='A secret that is cut sh'><body data-nosnippet><p>A secret that is cut short"
    for content in (read(html), read(html, content="p")):
        built = record(content)
        assert (built.summary, built.first_lines, built.unquotable) == ("", (), (built.body,))


def test_each_rule_changes_the_digest():
    rules = ("all", "max-snippet:20", "max-snippet:30", "unavailable_after: 2999-01-01")
    pages = [page("<p>Some words</p>", head=f"<meta name=robots content='{rule}'>") for rule in rules]
    records = [record(html) for html in (*pages, page("<p>Some <span data-nosnippet>words</span></p>"))]
    assert len(set(map(digest, records))) == len(records)
    assert (records[1].max_snippet, records[3].unavailable_after.year) == (20, 2999)
