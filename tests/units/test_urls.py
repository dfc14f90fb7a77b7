import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.fetch import address_filter
from engine.schedule import traps
from engine.schedule.robots import MAX_BYTES, Robots
from engine.schedule.scope import Scope, Seed
from pipelines import urls

PIECES = ["/", "//", "?", "&", "=", "#", "%", "%2F", "%7e", "..", ";", ":", "@", "\\", " ", "é", "a", "B", "utm_id=1"]
references = st.lists(st.sampled_from([*PIECES, "http:", "ftp://h", "gopher://h", ":80"]), max_size=10).map("".join)


@given(references)
def test_a_resolved_url_resolves_to_itself_and_has_a_host(reference):
    if url := urls.resolve("http://example.org/a/b?c", reference):
        assert urls.normalise(url) == url
        assert urls.host(urls.identity(url)) == urls.host(url)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("HTTP://Example.ORG:80/a/../b#top", "http://example.org/b"),
        ("http:/example.org", "http://example.org/"),
        ("http://example.org/%7Ea%2fb", "http://example.org/~a%2Fb"),
        ("http://example.org/a;jsessionid=1?utm_source=x&id=2&PHPSESSID=3", "http://example.org/a?id=2"),
        ("http://bücher.example/é", "http://xn--bcher-kva.example/%C3%A9"),
    ],
)
def test_spellings_of_one_url_share_a_document(one, other):
    assert urls.document_id(urls.normalise(one)) == urls.document_id(other)


def test_urls_that_a_server_may_tell_apart_stay_apart():
    paths = ["/a", "/A", "/a/", "/a?", "/a?k", "/a?k=", "/a?k=1&k=2", "/a?k=2&k=1", "/a/b", "/a%2Fb", "/a//b"]
    assert len({urls.document_id(urls.normalise(f"http://example.org{path}")) for path in paths}) == len(paths)


@pytest.mark.parametrize(
    ("scope", "taken"),
    [("folder", 1), ("host", 3), ("domain", 4), ("web", 6)],
)
def test_each_scope_takes_what_the_narrower_one_does_and_more(scope, taken):
    places = ["www.example.org/docs/a", "www.example.org/docs-old/", "www.example.org/", "news.example.org/"]
    places += ["notexample.org/docs/", "www.example.org.example.net/docs/"]
    rules = Scope([Seed("https://www.example.org/docs/index.html", scope)])
    assert [place for place in places if isinstance(rules.decide(f"https://{place}"), Seed)] == places[:taken]


def test_only_public_addresses_are_public():
    private = [
        "127.0.0.1",
        "10.1.2.3",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fe80::1",
        "fc00::1",
    ]
    private += ["::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::1"]
    assert [it for it in [*private, "93.184.215.14", "2606:2800::1"] if not address_filter.is_public(it)] == private


@pytest.mark.parametrize(
    ("path", "is_trap"),
    [("/a/b" * 4, True), ("/x" + "/a" * 4 + "/y", True), ("/a/b" * 3, False), ("/tiles/0/0/0/0/0.png", False)],
)
def test_a_path_that_repeats_itself_is_a_trap(path, is_trap):
    assert bool(traps.malformed(f"http://example.org{path}")) == is_trap


@pytest.mark.parametrize(
    ("rules", "allowed"),
    [
        (b"User-agent: *\nDisallow: /\n\nUser-agent: Pardosa\nDisallow: /b", ["/a", "/caf%E9"]),
        (b"User-agent: *\nDisallow: /caf\xe9", ["/a", "/b"]),
        (b"\xef\xbbUser-agent: *\rDisallow: /a", ["/b", "/caf%E9"]),
        (
            b"User-agent: *\n#".ljust(MAX_BYTES - len("\nDisallow: /"), b"x") + b"\nDisallow: /z",
            ["/a", "/b", "/caf%E9"],
        ),
    ],
    ids=["named group", "legacy encoding", "damaged mark", "cut mid-rule"],
)
def test_robots_files_as_they_are_really_served(rules, allowed):
    assert [path for path in ("/a", "/b", "/caf%E9") if Robots(rules).allows(f"http://example.org{path}")] == allowed
