import contextlib
import gzip
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.extractors import content
from pipelines.extractors.content import UnreadableError
from pipelines.extractors.formats import extract, is_wanted
from pipelines.extractors.record import refine
from pipelines.model import Listed
from tests.extractors.pages import learnt, page, read, record

RUSSIAN = "Пауки-волки охотятся по ночам и не плетут сетей, а днём прячутся в норах."
FRENCH = "L’été dernier, à Noël, c’était déjà très différent."
JAPANESE = "コモリグモは夜に狩りをして、網を張りません。"
DAY = datetime(2025, 3, 4, tzinfo=UTC)
SITEMAP = (
    "<urlset xmlns='x:y'><url><loc> http://example.org/?a=1&b=2 </loc><lastmod>2025-03-04</lastmod></url></urlset>"
)


@pytest.mark.parametrize(
    ("text", "real", "header", "meta"),
    [
        (RUSSIAN, "koi8-r", "", ""),
        (RUSSIAN, "cp1251", "utf-8", "windows-1251"),
        (RUSSIAN, "cp1251", "iso-8859-1", "windows-1251"),
        (RUSSIAN, "cp1251", "koi8-r", "windows-1251"),
        (RUSSIAN, "cp1251", "windows-1251", "koi8-r"),
        (RUSSIAN, "cp1251", "", "utf-8"),
        (RUSSIAN, "cp1251", "iso-8859-1", ""),
        (RUSSIAN, "utf-16", "utf-8", ""),
        (FRENCH, "utf-8", "iso-8859-1", "utf-8"),
        (FRENCH, "utf-8", "utf-16", "utf-8"),
        (FRENCH, "cp1252", "utf-8", "iso-8859-1"),
        (FRENCH, "cp1252", "iso-8859-1", "utf-8"),
        ("Zażółć gęślą jaźń, proszę państwa, będzie święto.", "iso-8859-2", "iso-8859-1", "iso-8859-2"),
        (JAPANESE, "shift_jis", "euc-jp", "shift_jis"),
        (JAPANESE, "iso-2022-jp", "iso-2022-jp", ""),
    ],
)
def test_text_comes_out_right_whatever_is_declared(text, real, header, meta):
    html = page(f"<p>{text}", head=f"<meta charset='{meta}'>").encode(real)
    assert read(html, f"text/html; charset={header}").lines == (text,)


def test_one_bad_byte_does_not_change_the_encoding():
    assert read(f"<p>{RUSSIAN}<p>".encode() + b"\xff").lines[0] == RUSSIAN


def test_a_text_file_cannot_declare_an_encoding():
    text = f"<meta charset=koi8-r> {RUSSIAN}"
    assert read(b"Write " + text.encode("cp1251"), "text/plain").lines == (f"Write {text}",)


@pytest.mark.parametrize(
    ("body", "header", "real"),
    [
        (page("x"), "", "text/html"),
        (page("x"), "application/octet-stream", "text/html"),
        ("Just words", "", "text/plain"),
        ("<?xml version='1.0'?><!-- c --><rss><channel/></rss>", "text/html", "application/rss+xml"),
    ],
)
def test_the_real_type_is_sniffed(body, header, real):
    assert read(body, header).content_type == real
    assert is_wanted(header)


@pytest.mark.parametrize("header", ["image/png", "video/mp4", "text/css", "application/javascript; charset=utf-8"])
def test_types_that_are_never_read_are_not_wanted(header):
    assert not is_wanted(header)


@pytest.mark.parametrize("body", [b"\x89PNG\r\n", bytes(range(256)) * 9])
def test_binary_files_are_refused_whatever_the_header(body):
    with pytest.raises(UnreadableError, match="unsupported type"):
        read(body)


def test_xhtml_may_close_a_script_in_its_own_tag():
    assert read("<html><head><script src='a'/></head><body>Text</body></html>", "application/xhtml+xml").lines == (
        "Text",
    )


@pytest.mark.parametrize(
    "body",
    [
        SITEMAP.encode(),
        SITEMAP.encode("utf-16"),
        b"\xef\xbb\xbf\r\n" + SITEMAP.encode(),
        gzip.compress(SITEMAP.encode()),
    ],
)
def test_sitemaps_as_they_are_served(body):
    assert read(body, "").listed == (Listed("http://example.org/?a=1&b=2", DAY),)


@pytest.mark.parametrize(
    ("body", "entry"),
    [
        ("<s:sitemapindex><s:sitemap><s:loc>/a</s:loc></s:sitemap>", Listed("http://example.org/a", None, True)),
        ("# Pages\r\nhttp://example.org/a\r\nfile:///etc/passwd\r\n", Listed("http://example.org/a")),
        (
            "<rss><channel><item><guid>http://example.org/a</guid><pubDate>Tue, 04 Mar 2025 01:00:00 +0100</pubDate>",
            Listed("http://example.org/a", DAY),
        ),
        (
            "<feed xml:base='/b/'><entry><link rel='edit' href='e'/><link href='a'/>"
            "<updated>2025-03-04</updated></entry></feed>",
            Listed("http://example.org/b/a", DAY),
        ),
        ('{"version": "https://jsonfeed.org/version/1", "items": [{"url": "/a"}, 7]}', Listed("http://example.org/a")),
    ],
)
def test_indexes_lists_and_feeds(body, entry):
    assert read(body, "text/plain", listing=True).listed == (entry,)


def test_a_page_served_in_place_of_a_sitemap_lists_nothing():
    assert read(page("Not found"), listing=True).listed is None


def test_entities_are_never_expanded(tmp_path):
    (tmp_path / "secret").write_text("leaked")
    doctype = f"<!DOCTYPE urlset [<!ENTITY a 'leaked'><!ENTITY b SYSTEM '{(tmp_path / 'secret').as_uri()}'>]>"
    (entry,) = read(f"{doctype}<urlset><url><loc>http://example.org/&a;&b;</loc></url></urlset>", "text/xml").listed
    assert entry.url == "http://example.org/&a;&b;"


def test_each_limit_is_named():
    with pytest.raises(UnreadableError, match="unpacks to more than"):
        read(gzip.compress(b" " * (content.MAX_UNPACKED + 1), 1))
    with pytest.raises(UnreadableError, match="tags"):
        read("<i>" * (content.MAX_TAGS + 1))
    deep = read("<div>" * 20_000 + "Bottom")
    assert (deep.lines, deep.cut) == (("Bottom",), "nesting beyond 500 levels")
    linked = read("".join(f"<a href={number}>x</a>" for number in range(content.MAX_LINKS + 5)))
    assert (len(linked.links), linked.cut) == (content.MAX_LINKS, "links beyond 50,000")
    long = read("word " * (content.MAX_TEXT // 4), "text/plain")
    assert long.cut.startswith("text beyond")
    assert len(long.lines[0]) <= content.MAX_TEXT


PIECES = """<nav> </nav> <main> <h1> </h1> <table> <td> <p> <svg> <title> </title> <frameset> <noframes>
    <select> <body_hidden>
    <a_href=x> </a> <div_class=footer> </div> <html_class=ad> <img_alt=é> <pre>
    <math> <p_class=footer> <p_style=font-size:0>
    words 語 &#0; &#xd800; \x1f \x0c <header> <aside> 12:00:01 <template> <input>
    <h2_id=a> <aside> <time> <ruby> <rt> <b_data-nosnippet> <!--noindex--> <p_data-pagefind-ignore>
    <br> <ul> <li> <form> <urlset> <rss>"""


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES.replace("\n", " ").split(" "), "long text, " * 60]), max_size=25))
def test_any_markup_gives_a_record_that_refining_leaves_alone(pieces):
    html = "".join(pieces).replace("_", " ")
    with contextlib.suppress(UnreadableError):
        profile = learnt([html])
        made = record(html, profile)
        assert refine(made, profile) == made


def test_a_logs_colour_codes_are_not_part_of_its_words():
    assert extract("https://example.org/log", b"\x1b[1;32mBuild\x1b[0m passed", "text/plain").lines == ("Build passed",)
