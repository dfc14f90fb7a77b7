"""Folding never makes a word unfindable, and the copy that stands for the rest is one that people can use."""

import json

from tests.support.commands import crawl, pardosa, recrawl
from tests.support.sites import Reply, page
from tests.support.state import let_days_pass
from tests.upkeep.test_junk import article, canonical


def found(query):
    return [hit["url"] for hit in json.loads(pardosa("search", query, "--json").stdout)["results"]]


def test_pages_with_words_of_their_own_are_kept_and_a_copys_menus_stay_searchable(serve, indexed):
    kept = {
        "/staff/1": article("staff", "<nav>People</nav><aside>Zebedee Okafor</aside>"),
        "/staff/2": article("staff", "<nav>People</nav><aside>Quentin Patel</aside>"),
        "/notice/1": article("notice", "<p>Updated 3 May 2026</p>"),
        "/notice/2": article("notice", "<p>Updated 9 June 2026</p>"),
        "/v1/guide": article("guide", "<p>frobnicate</p>", head=canonical("/v2/guide")),
        "/v2/guide": article("guide"),
        "/wolves": article("wolves", "<nav>Animals</nav>"),
    }
    pages = kept | {"/mirror/wolves": article("wolves", "<nav>Tiergarten</nav><footer>Impressum</footer>")}
    pages["/Canis_lupus"] = article("wolves", "<p>(Redirected from Canis lupus)</p>", head=canonical("/wolves"))
    site = serve(pages | {"/": page("home", *pages)})
    crawl(site.url)
    assert indexed(site).keys() == {"/", *kept}
    wanted = {"Okafor": "staff/1", "Patel": "staff/2", "june": "notice/2", "frobnicate": "v1/guide"}
    for word, path in (wanted | {"Tiergarten": "wolves", "impressum": "wolves", "canis": "wolves"}).items():
        assert found(word) == [site.url + path]


def test_a_later_copy_at_a_shorter_path_does_not_replace_the_original(serve, indexed):
    citing = {f"/n{number}": page(f"topic{number}", "/deep/down/wolves") for number in range(20)}
    originals = {"/deep/down/wolves": article("wolves"), "/deep/down/foxes": article("foxes")}
    site = serve(citing | originals | {"/": page("home", *citing, *originals, "/wolves"), "/wolves": article("wolves")})
    crawl(site.url)
    let_days_pass(2)
    site.pages |= {"/": page("home", *citing, *originals, "/wolves", "/foxes"), "/foxes": article("foxes")}
    recrawl()
    assert indexed(site).keys() == {"/", *citing, *originals}


def test_a_live_copy_stands_in_while_the_best_one_keeps_failing(serve, indexed):
    pages = dict.fromkeys(["/wolves", "/mirror/wolves"], article("wolves"))
    others = {f"/n{number}": page(f"topic{number}") for number in range(4)}
    site = serve(pages | others | {"/": page("home", *pages, *others)})
    crawl(site.url)
    site.pages["/wolves"] = Reply(status=403)
    recrawl()
    assert indexed(site).keys() == {"/", "/wolves", *others}
    let_days_pass(3)
    recrawl()
    assert indexed(site).keys() == {"/", "/mirror/wolves", *others}
    site.pages["/wolves"] = article("wolves")
    recrawl()
    assert indexed(site).keys() == {"/", "/wolves", *others}


def test_submitting_one_spelling_of_an_edited_page_leaves_one_result(serve, indexed):
    spellings = ["/docs/", "/docs/index.html"]
    site = serve(dict.fromkeys(spellings, article("docs")) | {"/": page("home", *spellings)})
    crawl(site.url)
    for word, submitted in zip(("aardvark", "zorilla"), reversed(spellings), strict=True):
        site.pages |= dict.fromkeys(spellings, article("docs", f"<p>{word}</p>"))
        pardosa("submit", site.url + submitted[1:])
        assert indexed(site).keys() == {"/", "/docs/"}
        assert found(word) == [f"{site.url}docs/"]
