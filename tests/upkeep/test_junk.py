import json
import random
import secrets
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlencode, urlsplit

from engine.index import bulk
from pipelines.model import Record
from tests.support.commands import crawl, pardosa, recrawl, why
from tests.support.sites import Reply, hub, page, prose, redirect
from tests.support.state import outcomes


def article(topic, extra="", head=""):
    paragraphs = "".join(f"<p>{prose(f'{topic}{number}')}.</p>" for number in range(5))
    return f"<title>{topic}</title>{head}<h1>{topic}</h1>{paragraphs}{extra}"


def canonical(url):
    return f'<link rel="canonical" href="{url}">'


def found(query):
    return json.loads(pardosa("search", query, "--json").stdout)["results"]


def test_copies_give_one_result_under_the_best_url_and_another_takes_its_place(serve, indexed):
    pages = {
        "/wolves": article("wolves"),
        "/mirror/wolves": article("wolves"),
        "/wolves?print=1": article("wolves", "<footer>Printed on 2 March 2020</footer>"),
        "/red": article("shirt", "<p>Colour: red</p>"),
        "/blue": article("shirt", "<p>Colour: blue</p>"),
    }
    site = serve(pages | {"/": page("home", *pages, "/wolves?utm_source=mail", "/wolves;jsessionid=A1")})
    crawl(site.url)
    assert indexed(site).keys() == {"/", "/wolves", "/red", "/blue"}
    assert indexed(site)["/wolves"]["duplicates"] == [f"{site.url}mirror/wolves", f"{site.url}wolves?print=1"]
    assert why(f"{site.url}mirror/wolves")["merged_into"] == f"{site.url}wolves"
    assert not [path for path in site.requested if "utm_" in path or "jsessionid" in path]
    site.pages["/wolves"] = Reply(status=410)
    recrawl()
    assert indexed(site).keys() == {"/", "/mirror/wolves", "/red", "/blue"}
    site.pages["/mirror/wolves"] = article("foxes")
    recrawl(CONCURRENT_REQUESTS_PER_DOMAIN=4)
    assert indexed(site).keys() == {"/", "/mirror/wolves", "/wolves?print=1", "/red", "/blue"}


def test_equal_bytes_end_under_the_best_url_whichever_came_first_and_each_copys_links_are_followed(serve, indexed):
    text = article("wolves", '<a href="notes">Notes</a>')
    notes = {f"{folder}/notes": page(f"notes {name}") for name, folder in enumerate(["/old/copy", "/en", "/x/y/z"])}
    # Each link is found only once the page before it is stored, so the copies arrive in this order.
    notes["/old/copy/notes"] = page("first notes", "/x/y/z/wolves")
    notes["/x/y/z/notes"] = page("second notes", "/en/wolves")
    copies = dict.fromkeys(["/old/copy/wolves", "/x/y/z/wolves", "/en/wolves"], text)
    site = serve(notes | copies | {"/": page("home", "/old/copy/wolves")})
    assert "2 folded as duplicates" in crawl(site.url).stdout
    assert why(f"{site.url}en/wolves")["detail"] == f"the same bytes as {site.url}old/copy/wolves"
    documents = indexed(site)
    assert documents.keys() == {"/", "/en/wolves", *notes}
    assert documents["/en/wolves"]["duplicates"] == [f"{site.url}old/copy/wolves", f"{site.url}x/y/z/wolves"]
    assert documents["/en/wolves"]["links"] == [f"{site.url}en/notes"]
    recrawl()
    assert indexed(site) == documents
    site.pages["/en/wolves"] = article("foxes")
    recrawl()
    assert indexed(site).keys() == {"/", "/en/wolves", "/old/copy/wolves", *notes}


def test_a_mirror_is_folded_as_it_arrives_read_to_its_end_and_kept_if_its_urls_are_better(serve, indexed):
    # A chain of look-alike URLs, longer than the run of dull pages that would show a trap.
    chain = {f"/n{number}": page(f"topic{number}", f"n{number + 1}") for number in range(50)}
    mirror = serve(chain | {"/": page("mirror"), "/n50": page("only here")}, host="127.0.0.2")
    ending = {"/old/n50": page("the end", f"{mirror.url}n0"), "/": page("first", "/old/n0")}
    first = serve({f"/old{path}": text for path, text in chain.items()} | ending)
    crawl(first.url, mirror.url)
    assert why(f"{mirror.url}n49")["detail"] == f"the same bytes as {first.url}old/n49"
    assert indexed(first).keys() == ending.keys()
    documents = indexed(mirror)
    assert documents.keys() == {"/", "/n50", *chain}
    kept = documents["/n7"]
    assert (kept["host"], kept["links"]) == ("127.0.0.2", [f"{mirror.url}n8"])
    assert kept["duplicates"] == [f"{first.url}old/n7"]


def test_an_untranslated_page_stays_under_its_own_language(serve, indexed):
    text = (
        "<title>Hunting</title><h1>Hunting</h1><p>"
        + "This is how the wolves hunt in the night, and it is said to be so. " * 9
    )
    menus = {"/ar/hunting": "الرئيسية", "/en/hunting": "Home", "/de/hunting": "Anfang"}
    pages = {path: f'<html lang="en"><nav>{menu}</nav>{text}' for path, menu in menus.items()}
    site = serve(pages | {"/": page("home", *pages)})
    crawl(site.url)
    assert indexed(site).keys() == {"/", "/en/hunting"}


def test_a_canonical_hint_counts_only_when_it_is_sane(serve, indexed):
    pages = {
        "/a": article("a", head=canonical("/a.html")),
        "/a.html": redirect("/a"),
        "/s": article("b", head=canonical("/the/proper/name")),
        "/t": article("b", "<p>Share this</p>", head=canonical("/the/proper/name")),
        "/local": article("c", head=canonical("file:///usr/share/doc/c.html")),
        "/homely": article("d", head=canonical("/")),
        "/list": article("list"),
        "/list?page=2": article("other", head=canonical("/list")).replace("<title>other", "<title>list"),
        "/dead": article("e", head=canonical("/missing")),
    }
    site = serve(pages | {"/": page("home", *pages), "/the/proper/name": article("b")})
    crawl(site.url, CONCURRENT_REQUESTS_PER_DOMAIN=8)
    assert indexed(site).keys() == {
        "/",
        "/a",
        "/the/proper/name",
        "/local",
        "/homely",
        "/list",
        "/list?page=2",
        "/dead",
    }
    assert [outcomes(site)[path] for path in ("/s", "/t")] == ["added", "added"]


def test_traps_are_cut_off_and_real_pagination_is_read_to_its_end(serve, indexed):
    facets = {name: [f"{name}{letter}" for letter in "abcdef"] for name in ("colour", "size", "brand", "fabric", "cut")}

    def generated(request):
        address = urlsplit(request.path)
        query = dict(parse_qsl(address.query))
        if address.path.startswith("/events/"):
            year, month = map(int, address.path.split("/")[2:])
            months = [divmod(year * 12 + month - 1 + step, 12) for step in (-1, 1)]
            return page(
                f"Events {year}-{month}", *(f"/events/{y}/{m + 1:02}" for y, m in months), text="Nothing is on."
            )
        if address.path == "/shop":
            links = [f"/shop?{urlencode(query | {name: value})}" for name in facets for value in facets[name]]
            stock = random.Random(address.query).sample(["hat", "coat", "sock", "shirt", "glove"], 3)
            return page("Shop", *links, text=" ".join([*stock, *query.values()]))
        if address.path.startswith("/loop/"):
            return page("Loop", "again/", text=request.path)
        if address.path == "/forum":
            return page("Forum", f"/forum?sid={secrets.token_hex(16)}", f"/forum?t=1&sid={secrets.token_hex(16)}")
        if address.path == "/news":
            number = int(query["page"])
            text = prose(number) if number <= 120 else "No more news."
            return page("News", f"/news?page={number + 1}", text=text)
        if address.path == "/item":
            return page(f"item {query['id']}")
        return Reply(status=404)

    items = [f"/item?kind=book&id={number}" for number in range(60)]
    site = serve({"/": page("home", "/events/2020/01", "/shop", "/loop/", "/forum", "/news?page=1", *items)})
    site.otherwise = generated
    assert " trap" in crawl(site.url, CONCURRENT_REQUESTS_PER_DOMAIN=4).stdout
    assert {*items, *(f"/news?page={number}" for number in range(1, 121))} <= indexed(site).keys()
    asked = {
        start: sum(path.startswith(start) for path in site.requested)
        for start in ("/events", "/shop", "/loop", "/forum", "/news")
    }
    assert max(asked.values()) < 250, asked
    cut = next(url for url, outcome in outcomes().items() if outcome == "trap" and "/events/" in url)
    assert "brought nothing new" in why(cut)["detail"]


def test_a_soft_404_in_the_sites_own_words_is_recognised(serve, indexed):
    site = serve(hub(3))
    site.otherwise = lambda request: (
        f"<title>Acme</title><p>Our hamsters looked everywhere for {request.path} and gave up.</p>"
    )
    del site.pages["/p1"]
    crawl(site.url, CONCURRENT_REQUESTS_PER_DOMAIN=8)
    assert indexed(site).keys() == {"/", "/p0", "/p2"}
    assert outcomes(site)["/p1"] == "soft 404"


def test_a_word_in_every_pages_menu_leads_to_the_page_about_it(serve, indexed):
    menu = "<table><tr><td>Welcome to the admissions and research pages of the college</td></tr></table>"
    pages = hub(12) | {"/p5": page("How to apply", text=f"Admissions open in May. {prose('apply')}")}
    site = serve({path: html.replace("<h1>", f"{menu}<h1>") for path, html in pages.items()})
    crawl(site.url)
    results = found("admissions")
    assert results[0]["url"] == f"{site.url}p5"
    assert not [each for each in results if "Welcome to" in each["snippet"]]
    assert not [
        it for it in indexed(site).values() if "admissions" in it["weighty_words"] and it["title"] != "How to apply"
    ]


def test_stuffing_and_link_farms_are_demoted_with_their_reason_and_a_gallery_is_not(serve, indexed):
    farm, gallery = [f"/farm/{n}" for n in range(20)], [f"/gallery/{n}" for n in range(20)]
    pages = {path: page(f"tarantula {path}", *farm, "/stuffed", text="tarantula") for path in farm}
    pages |= {path: page(f"picture {path}", *gallery, text=prose(path, 8)) for path in gallery}
    pages |= {
        "/": page("home", "/honest", "/stuffed", farm[0], "/gallery/"),
        "/gallery/": page("gallery", *gallery, text=prose("gallery", 10)),
        "/honest": page("Spiders", text=f"The tarantula is large. {prose('honest')}"),
        "/stuffed": page("tarantula", text="cheap tarantula buy tarantula " * 100),
    }
    site = serve(pages)
    crawl(site.url)
    assert {path for path, it in indexed(site).items() if it["link_farm"]} == set(farm)
    assert why(f"{site.url}stuffed")["demoted_for"]
    assert found("tarantula")[0]["url"] == f"{site.url}honest"


def test_a_copy_leaves_no_document_that_another_crawler_wrote_just_before_it_died(serve, indexed, cluster):
    def after_a_stray_write(_request):
        url = f"{site.url}mirror/wolves"
        stray = Record(url=url, host="127.0.0.1", scheme="http", fetched_at=datetime(2020, 1, 1, tzinfo=UTC))
        assert bulk.BulkWriter(cluster).write([bulk.put(cluster.index, stray)]) == [bulk.Answer()]
        return page("next", "/mirror/wolves")

    text = article("wolves", '<a href="/next">Next</a>')
    site = serve({"/": page("home", "/wolves"), "/wolves": text, "/next": after_a_stray_write, "/mirror/wolves": text})
    crawl(site.url)
    assert indexed(site).keys() == {"/", "/wolves", "/next"}
