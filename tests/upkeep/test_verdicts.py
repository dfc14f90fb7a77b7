"""Guarantee 9: a page is honest until its site's behaviour shows otherwise, and every verdict is counted."""

import json
from pathlib import Path

from tests.support.commands import crawl, pardosa, recrawl, why
from tests.support.sites import Reply, page, prose, redirect
from tests.support.state import outcomes

NOINDEX = "<meta name=robots content=noindex>"
SIGN_IN = "<title>Log in</title><form>Username <input name=u> Password <input type=password></form>"
HONEST = {
    "/novel": page("Forbidden", text="A novel by Ann Lee. On loan until May."),
    "/printer": page("Printer error: Access denied", text="Top up your print credit."),
    "/gym": page("Gym", text="Closed for maintenance."),
    "/fest": page("Sommerfest", text="Anmeldung erforderlich."),
}


def health():
    return json.loads(pardosa("status", "--json").stdout)["sites"][0]


def test_a_page_is_honest_until_the_sites_own_behaviour_shows_otherwise(serve, indexed):
    wall = page("Access denied", text="Acme Shield has stopped your request. Quote this to the helpdesk.")
    walls = {f"/w{number}": wall for number in range(3)}
    people = [f"/people/{number}" for number in range(15)]
    department = {path: page(prose(path, 2), *people, text="Lecturer") for path in people}
    copies = dict.fromkeys(["/novel?from=search", "/novel?from=shelf"], HONEST["/novel"])
    site = serve(HONEST | copies | walls | department | {"/": page("home", *HONEST, *copies, *walls, people[0])})
    crawl(site.url)
    before = indexed(site)
    assert {path.partition("?")[0] for path in before} == {"/", *HONEST, *people}
    assert not [path for path, it in before.items() if it["link_farm"]]
    assert {outcomes(site)[path] for path in walls} == {"block page"}

    site.pages["/novel"] = page("Forbidden", text="A novel by Ann Lee. It is on the shelf now.")
    site.pages["/printer"] = page("Acme", text="Service unavailable. Our engineers are mending the database.")
    site.pages["/gym"] = wall
    assert "0 removed, 5 failed" in recrawl().stdout
    after = indexed(site)
    assert "shelf" in after["/novel"]["body"]
    assert [after[path]["body"] for path in ("/printer", "/gym")] == [
        before[path]["body"] for path in ("/printer", "/gym")
    ]


def test_every_page_that_is_dropped_folded_or_demoted_is_counted_and_can_be_overruled(serve, indexed):
    farm = [f"/farm/{number}" for number in range(13)]
    pages = {path: page(f"loans {path}", *farm, text="loans") for path in farm}
    pages |= {
        "/stuffed": page("tarantula", text="cheap tarantula buy tarantula " * 100),
        "/poem": page("Not found", text=""),
        "/a": page("twin"),
        "/b": page("twin"),
        "/x/x/x/x/": page("deep"),
    }
    site = serve(pages | {"/": page("home", farm[0], *pages.keys() - farm)})
    crawl(site.url)
    before = health()
    assert {(it["treatment"], it["reason"], it["count"]) for it in before["verdicts"]} == {
        ("demoted", "part of a link farm", 13),
        ("demoted", "stuffed keywords", 1),
        ("dropped", "soft 404", 1),
        ("dropped", "trap", 1),
        ("folded", "the same bytes", 1),
    }
    assert "Warning: 14 of its 16 pages are demoted" in pardosa("status").stdout

    site.hits.clear()
    Path("pardosa.toml").write_text(
        f'[[site]]\nseeds = "{site.url}"\nhonest = ["/farm/", "/stuffed", "/poem", "/a$", "/b$", "/x/"]'
    )
    crawl()
    assert "/" not in site.requested
    documents = indexed(site)
    assert documents.keys() == {"/", *pages}
    assert not [path for path, it in documents.items() if it["link_farm"] or it["spam"]]
    assert health()["verdicts"] == []


def test_waste_is_learnt_and_only_sampled_and_no_page_is_lost(serve, indexed):
    names = prose("names", 30).split()
    items = {f"/item?id={n}": page(f"item {prose(n, 2)}", head=NOINDEX * (n < 100)) for n in range(85, 105)}
    site = serve(items | {"/": page("home", *items, *(f"/wiki/{name}" for name in names)), "/login": SIGN_IN})
    for name in names:
        views = {
            f"/w?title={name}&action=edit": page(f"Editing {name}", head=NOINDEX),
            f"/w?title={name}&action=watch": redirect("/login", 302),
            f"/w?title=Special:UserLogin&returnto={name}": f"{SIGN_IN}<input type=hidden value={name}>",
        }
        site.pages |= views | {f"/wiki/{name}": page(name, *views)}
    assert " 0 failed" in crawl(site.url, DOWNLOAD_DELAY=0.02).stdout
    assert indexed(site).keys() == {
        "/",
        *(f"/wiki/{name}" for name in names),
        *(f"/item?id={n}" for n in range(100, 105)),
    }
    assert sum(path.startswith("/w?") for path in site.requested) < 36
    skipped = next(url for url, outcome in outcomes().items() if outcome == "skipped as waste" and "edit" in url)
    assert "/w?action=edit&title=* gave no page, but noindex" in why(skipped)["summary"]


def test_an_articles_own_feed_is_not_asked_for(serve, config):
    feed = '<link rel=alternate type="application/rss+xml" href="feed">'
    post = page("post", head=f'{feed}<meta property="article:published_time" content="2020-01-01">')
    site = serve({"/": page("home", "/post/", head=feed), "/post/": post})
    crawl(site.url)
    assert set(site.requested) == {"/", "/feed", "/post/"}


def test_one_page_at_every_url_is_cut_off_and_a_login_asks_for_no_action(serve, indexed):
    actions = ["/logout", "/w?title=a&action=watch", "/w/Special:MovePage/a"]
    site = serve({"/": page("home", "/app/", "/leave/", *actions), "/leave/": page("Annual leave")})
    site.pages["/sitemap.xml"] = Reply(status=404)
    site.otherwise = page("App", *(f"{name}/" for name in "abcdefgh"))
    Path("pardosa.toml").write_text(f'[[site]]\nseeds = "{site.url}"\nlogin = {{ cookie = "session=1" }}')
    crawl()
    assert len(site.requested) < 100
    assert indexed(site).keys() == {"/", "/app/", "/leave/"}
    assert set(actions).isdisjoint(site.requested)
    assert {outcomes(site)[path] for path in actions} == {"changes something"}
