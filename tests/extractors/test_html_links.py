from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from turbohtml import parse

from pipelines import urls
from pipelines.extractors.directives import combine, from_headers
from pipelines.extractors.html.hyperlinks import Resolver
from pipelines.model import Directives, Link, LinkKind
from tests.extractors.pages import page, read

DOCS = "http://example.org/docs/"


def test_each_kind_of_link():
    head = "<link rel=alternate type=application/atom+xml href=feed><link rel=canonical href=../c>"
    body = """<a href=a#1>One</a><a href=a#2>One</a><a href=a><h3>Two</h3><p>words</p></a><a href=#top>Self</a>
        <a href=page.html>Self</a><a href=mailto:x@example.org>Mail</a><a href=b rel='noopener NoFollow'>B</a>
        <a href=c><img src=c.png alt=Cat></a><map><area href=d alt=D></map><iframe src=e></iframe>"""
    content = read(page(body, head=head) + "<a href=late>Late</a>")
    assert content.canonical == "http://example.org/c"
    assert sorted(content.links) == [
        Link(DOCS + "a", "One"),
        Link(DOCS + "a", "Two words"),
        Link(DOCS + "b", "B", LinkKind.NOFOLLOW),
        Link(DOCS + "c", "Cat"),
        Link(DOCS + "c.png", "Cat", LinkKind.IMAGE),
        Link(DOCS + "d", "D"),
        Link(DOCS + "e"),
        Link(DOCS + "feed", "", LinkKind.FEED),
        Link(DOCS + "late", "Late"),
    ]


def test_a_shown_or_cited_pdf_is_followed_but_a_video_is_not():
    body = "<embed src=a.pdf><object data=b type=application/pdf></object><embed src=c type=video/mp4>"
    content = read(page(body, head="<meta name=citation_pdf_url content=d.pdf>"))
    assert sorted(content.links) == [Link(DOCS + name) for name in ("a.pdf", "b", "d.pdf")]


def test_a_frameset_gives_its_frames_and_its_fallback():
    content = read("<frameset><frame src=a><noframes><p>See <a href=b>this</a></noframes></frameset>")
    assert {link.url for link in content.links} == {DOCS + "a", DOCS + "b"}
    assert content.lines == ("See this",)


def test_links_use_the_base_and_the_pages_encoding():
    html = page("<a href='é?q=é'>x</a>", head="<base href=/other/>").encode("cp1252")
    assert read(html, "text/html; charset=latin1").links[0].url == "http://example.org/other/%C3%A9?q=%E9"
    assert read(page("<a href=passwd>x</a>", head="<base href=file:///etc/>")).links == ()


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.sampled_from(["http://example.org/a/b.html?c=/d", "https://example.org/", "http://example.org/a/?x"]),
    st.lists(st.sampled_from([*"a./?#:\\ \té%@", "..", "http:", "https://", "http://", "%2e"]), max_size=6).map(
        "".join
    ),
)
def test_shortcuts_resolve_exactly_as_the_standard_does(base, reference):
    assert Resolver(base, parse(""), "utf-8").resolve(reference) == urls.resolve(base, reference)


@pytest.mark.parametrize(
    ("value", "instant", "linked"),
    [("0; URL='new'", True, True), ("1,new", True, True), ("60;url=new", False, True), ("0", False, False)],
)
def test_only_an_instant_refresh_is_a_redirect(value, instant, linked):
    content = read(page("Text", head=f'<meta http-equiv=Refresh content="{value}">'))
    assert content.refresh == (DOCS + "new" if instant else None)
    assert bool(content.links) == linked


def test_meta_robots_for_us_and_for_everyone_apply():
    head = "<meta name=ROBOTS content='NoArchive'><meta name=pardosa content=nofollow><meta name=bingbot content=none>"
    assert read(page("x", head=head)).directives == Directives(nofollow=True, noarchive=True)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["none"], Directives(noindex=True, nofollow=True)),
        (["googlebot: noindex, nofollow", "nosnippet"], Directives(nosnippet=True)),
        (["otherbot: noindex, Pardosa: nofollow"], Directives(nofollow=True)),
        (["max-image-preview: none, max-snippet:0"], Directives(nosnippet=True)),
        (["max-snippet:-1", "max-snippet: 50, max-snippet:20 noarchive"], Directives(max_snippet=20, noarchive=True)),
        (["max-snippet:-1, max-snippet:lots, max-snippet:99999999999, unavailable_after: soon"], Directives()),
        (
            ["unavailable_after: Friday, 25-Jun-10 15:00:00 PST, noarchive"],
            Directives(noindex=True, noarchive=True, unavailable_after=datetime(2010, 6, 25, 23, tzinfo=UTC)),
        ),
        (
            ["unavailable_after: 2999-01-01T00:00:00Z", "unavailable_after: 3 Nov 2998 00:00 GMT nofollow"],
            Directives(nofollow=True, unavailable_after=datetime(2998, 11, 3, tzinfo=UTC)),
        ),
    ],
)
def test_x_robots_tag(values, expected):
    assert from_headers(values) == expected == combine(Directives(), expected)
