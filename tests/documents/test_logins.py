import json
import os
from base64 import b64encode
from pathlib import Path

import pytest

from engine import config as configuration
from engine.errors import PardosaError
from engine.fetch.logins import Logins
from engine.schedule.scope import Scope, Seed
from tests.support.commands import crawl, pardosa, recrawl
from tests.support.sites import Reply, page, prose, redirect
from tests.support.state import lose_state
from tests.web.running import Server

BASIC = f"Basic {b64encode('me:pässword'.encode()).decode()}"
LOGINS = {
    '{ username = "me", password = { env = "WIKI_PASSWORD" } }': ("Authorization", BASIC),
    '{ headers = { X-Token = "token-secret" } }': ("X-Token", "token-secret"),
    '{ cookie = "Cookie: session=cookie-secret" }': ("Cookie", "session=cookie-secret"),
}
COOKIE = '{ cookie = "session=cookie-secret" }'
NOINDEX = '<meta name="robots" content="noindex">'


class Guarded(dict):
    """Pages that answer 401 to a request without the header."""

    def __init__(self, pages, name="Cookie", value="session=cookie-secret"):
        super().__init__(pages)
        self.header = (name, value)

    def get(self, path, otherwise):
        name, value = self.header
        reply = super().get(path, otherwise)
        return lambda request: reply if request.headers[name] == value else Reply(status=401)


def table(site, login=None, more=""):
    return f'[[site]]\nseeds = "{getattr(site, "url", site)}"\n{f"login = {login}" if login else ""}\n{more}\n'


def configure(*tables):
    Path("pardosa.toml").write_text("".join(tables))


@pytest.fixture
def visitor(config, tmp_path):
    server = Server(config, tmp_path, "--no-crawl")
    yield server.visitor()
    server.stop()


def for_visitors(cluster):
    """Everything, in both indices, that a search without the operator's token can draw on."""
    body = {"size": 1000, "query": {"bool": {"must_not": {"term": {"private": True}}}}}
    return json.dumps(cluster.request("POST", f"/{cluster.index},{cluster.index}-linked/_search", body)["hits"]["hits"])


def test_sites_with_logins_from_seed_to_result_and_through_a_change_and_a_deletion(
    serve, config, cluster, indexed, monkeypatch, visitor
):
    monkeypatch.setenv("WIKI_PASSWORD", "pässword")
    public, outside = serve({"/": page("public"), "/target": page("target")}), serve({})
    links = f'<a href="{public.url}">zanzibar merger</a> <a href="{outside.url}zanzibar">offer</a>'
    sites = [serve({}) for _ in LOGINS]
    for site, header in zip(sites, LOGINS.values(), strict=True):
        pages = {"/": page(f"wiki{header[0]}", "/plan", "/old", "/away") + links, "/old": page(f"old{header[0]}")}
        pages |= {"/plan": page(f"zanzibar {header[0]}"), "/away": redirect(f"{public.url}target")}
        pages |= {"/": pages["/"] + '<a href="/menu">menu</a>', "/menu": page("menu", head=NOINDEX) + links}
        site.pages = Guarded(pages, *header)
    configure(table(public), *map(table, sites, LOGINS))
    said = crawl(LOG_LEVEL="DEBUG")

    results = json.loads(pardosa("search", "title:zanzibar", "--json").stdout)["results"]
    assert {result["url"] for result in results} == {f"{site.url}plan" for site in sites}
    assert "/target" in public.requested
    assert not {name for hit in public.hits for name in hit.headers} & {name for name, _ in LOGINS.values()}
    stored = b"".join(path.read_bytes() for path in config.home.rglob("*") if path.is_file()).decode("latin-1")
    for secret in ("token-secret", "cookie-secret", BASIC[6:]):
        assert secret not in said.stdout + said.stderr + stored + json.dumps(indexed())
    assert "zanzibar" not in for_visitors(cluster)
    assert not any(site.authority in for_visitors(cluster) for site in sites)
    assert visitor.found("zanzibar", linked="include") == []
    assert "zanzibar" not in visitor.get("/api/search", q="zanzibat").text
    assert "zanzibar" not in visitor.get("/api/complete", q="zanz").text
    assert visitor.get("/cached", url=f"{sites[2].url}plan").status == 404

    sites[0].pages |= {"/plan": page("zanzibar Authorization", text="it is called off"), "/old": Reply(status=410)}
    sites[1].pages.header = ("X-Token", "a newer token")
    configure(table(public), *map(table, sites, LOGINS, ["", "", "publish = true"]))
    recrawl()
    assert indexed(sites[0]).keys() == {"/", "/plan"} and "called off" in indexed(sites[0])["/plan"]["body"]
    assert indexed(sites[1]).keys() == {"/", "/plan", "/old"}
    assert visitor.found("title:zanzibar") == [f"{sites[2].url}plan"]
    assert "zanzibar" in visitor.get("/api/complete", q="zanz").text
    assert prose("zanzibar Cookie", 5) in visitor.get("/cached", url=f"{sites[2].url}plan").text

    # Publishing ends even though the site can no longer be read.
    sites[2].pages.header = ("Cookie", "a newer session")
    configure(table(public), *map(table, sites, LOGINS))
    crawl()
    assert "zanzibar" not in for_visitors(cluster) and f"{sites[2].url}plan" in indexed()


def test_a_site_is_never_asked_without_its_login(serve, indexed, tmp_path):
    closed, other = serve({}), serve({"/": page("other")})
    closed.pages = Guarded({"/": page("closed", "/a"), "/a": page("a")})
    configure(table(closed, COOKIE))
    crawl()
    closed.hits.clear()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    os.chdir(elsewhere)
    configure(table(other, COOKIE), table(closed))
    assert f"another folder's pardosa.toml: {closed.url}" in recrawl().stderr
    configure(table(other, COOKIE))
    crawl(f"{closed.url}a", "--revisit", "all")
    assert not closed.hits
    assert indexed(closed).keys() == {"/", "/a"} and indexed(other)


def logins(*tables, stored=()):
    configure(*tables)
    config = configuration.load()
    seeds = [Seed(site.seeds[0], site.scope, needs_login=bool(site.login)) for site in config.sites]
    return Logins(config.sites, Scope([*seeds, *stored]))


def test_each_url_gets_the_login_of_its_own_site():
    chosen = logins(
        table("http://example.org/"),
        table("http://example.org/staff/", '{ cookie = "staff" }'),
        table("http://example.org/staff/board/", '{ cookie = "board" }'),
        table("https://wiki.example.org/", '{ cookie = "wiki" }', 'scope = "domain"'),
        stored=[Seed("http://example.org/staff/typed/")],
    )
    expected = {
        "http://example.org/news": None,
        "http://example.org/staff/a": "staff",
        "https://example.org/staff/a": "staff",
        "http://example.org/staff/typed/a": "staff",
        "http://example.org/staff/board/a": "board",
        "http://example.org:8080/staff/a": None,
        "https://wiki.example.org/a": "wiki",
        "http://wiki.example.org/a": None,
        "https://user.wiki.example.org/a": None,
    }
    assert {url: chosen.for_page(url).get("Cookie") for url in expected} == expected
    assert "another site's login" in str(chosen.for_part("http://example.org/staff/a", "http://example.org/news"))


@pytest.mark.parametrize(
    ("login", "problem"),
    [
        ('{ password = "secret" }', "needs a username"),
        ('{ username = "a:b" }', "colon in its username"),
        ('{ cookie = "a=secret\\nX-Other: b" }', "line break"),
        ('{ headers = { "X-Token: secret" = "" } }', "name is not one word"),
    ],
)
def test_a_login_that_cannot_work_is_an_error_that_shows_no_secret(login, problem):
    with pytest.raises(PardosaError, match=problem) as raised:
        raise logins(table("https://example.org/", login)).faults["https://example.org/"]
    assert "secret" not in str(raised.value).lower()


@pytest.mark.parametrize("with_state", [True, False])
def test_a_reader_sees_only_pages_that_they_may_see_after_an_import(serve, cluster, indexed, with_state):
    public, closed = serve({"/": page("public", "/both"), "/both": page("both")}), serve({})
    home = page("zanzibar", "/copy/of/both") + f'<a href="{public.url}">zanzibar merger</a>'
    closed.pages = Guarded({"/": home, "/copy/of/both": page("both")})
    configure(table(public), table(closed, COOKIE, "publish = true"))
    crawl()
    pardosa("export", "published.jsonl")
    assert indexed(public)["/both"]["duplicates"] and indexed(public)["/"]["anchors"]

    configure(table(public), table(closed, COOKIE))
    crawl() if with_state else lose_state()
    pardosa("import", "published.jsonl", "--restore")
    assert indexed(closed)["/"]["private"]
    assert "zanzibar" not in for_visitors(cluster) and closed.authority not in for_visitors(cluster)
    assert indexed(public).keys() == {"/", "/both"}


def test_a_reader_sees_only_pages_that_they_may_see_when_a_failing_site_with_shared_pages_loses_publish(
    serve, cluster, indexed
):
    # The plainer URL stands for both copies, so each site wins one.
    public = serve({"/": page("public", "/a", "/copy/of/b"), "/a": page("a"), "/copy/of/b": page("b")})
    closed = serve({})
    closed.pages = Guarded({"/": page("closed", "/copy/of/a", "/b"), "/copy/of/a": page("a"), "/b": page("b")})
    configure(table(public), table(closed, COOKIE, "publish = true"))
    crawl()
    assert (indexed(public).keys(), indexed(closed).keys()) == ({"/", "/a"}, {"/", "/b"})

    closed.pages.header, public.pages, public.otherwise = ("Cookie", "a newer session"), {}, Reply(status=403)
    configure(table(public), table(closed, COOKIE))
    crawl()
    assert closed.authority not in for_visitors(cluster)
    assert {path: it["private"] for path, it in indexed(public).items()} == dict.fromkeys(
        ["/", "/a", "/copy/of/b"], False
    )
    assert {path: it["private"] for path, it in indexed(closed).items()} == dict.fromkeys(
        ["/", "/b", "/copy/of/a"], True
    )
