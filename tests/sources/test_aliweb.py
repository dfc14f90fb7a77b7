import pytest

from pipelines.extractors import iafa
from tests.support.commands import crawl, recrawl, why
from tests.support.sites import Reply, page, redirect


def index(**described):
    records = (
        f"Template-Type: DOCUMENT\nTitle: On {word}\nURI: {uri}\nDescription: All about {word}\n"
        for word, uri in described.items()
    )
    return Reply("\n".join(records), headers={"Content-Type": "application/octet-stream"})


def test_from_seed_to_result_and_through_a_change_and_a_deletion(serve, indexed, found):
    other = serve({"/": page("neighbour")})
    site = serve({"/a": page("Alpha", text="burrows"), "/b": page("Beta"), "/docs": redirect("/docs/")})
    site.pages |= {"/docs/": page("Docs"), "/robots.txt": "User-agent: *\nDisallow: /closed"}
    site.pages["/shy"] = page("Shy", head='<meta name="robots" content="noindex">')
    site.pages["/site.idx"] = index(
        wombats="a", numbats="/b", quolls="/closed1", bilbies="/closed2", dingoes="/docs", emus="/shy", spam=other.url
    )
    crawl(f"{site.url}site.idx", other.url)
    documents = indexed(site)
    assert documents.keys() == {"/a", "/b", "/closed1", "/closed2", "/docs/"}
    assert (documents["/a"]["title"], documents["/a"]["summary"]) == ("Alpha", "All about wombats")
    assert found("wombats AND burrows") == [f"{site.url}a"]
    assert documents["/closed1"]["title"] == "On quolls"
    assert "dingoes" in documents["/docs/"]["body"]
    assert "spam" not in str(indexed(other)["/"]["body"])
    assert sorted(site.requested) == ["/a", "/b", "/docs", "/docs/", "/shy", "/site.idx"]
    assert why(f"{site.url}a")["history"][0]["detail"] == "from its description, before any fetch"

    recrawl()
    assert {path: it["fetched_at"] for path, it in indexed(site).items()} == {
        path: it["fetched_at"] for path, it in documents.items()
    }

    site.pages["/site.idx"] = index(platypuses="a", quolls="/closed1")
    recrawl()
    documents = indexed(site)
    assert documents.keys() == {"/a", "/b", "/closed1", "/docs/"}
    assert found("platypuses AND burrows") == [f"{site.url}a"]
    assert not any(word in str(documents) for word in ("wombats", "numbats", "dingoes"))


def test_a_description_joins_a_page_that_was_crawled_before_even_while_the_page_is_down(serve, indexed):
    site = serve({"/": page("home", "/a"), "/a": page("Alpha", text="burrows")})
    crawl(site.url)
    site.pages |= {"/site.idx": index(wombats="a"), "/a": Reply(status=403)}
    crawl(f"{site.url}site.idx")
    assert {"burrows", "wombats"} <= set(indexed(site)["/a"]["body"].split())


TEMPLATES = """# Our pages
Template-Type: SITEINFO
Host-Name: example.org
Description: The café's site

template-type:SERVICE
Name: Menu
URI-v1: menu.html
URI-v2: <URL:http://example.org/menu.pdf>
Description: Soup,
\tthen: fish
Keywords: soup, fish,
  bread
Author-Name-v1: Ann
Author-Name-v2: Bo
Template-Type: DOCUMENT
Title: Has no address
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_templates_read_alike_however_they_were_saved(encoding, line_end):
    body = TEMPLATES.replace("\n", line_end).encode(encoding)
    assert iafa.is_iafa(body)
    described = iafa.read("http://example.org/site.idx", body, "")
    assert list(described) == [f"http://example.org/{name}" for name in ("", "menu.html", "menu.pdf")]
    assert described["http://example.org/"].description == "The café's site"
    menu = described["http://example.org/menu.pdf"]
    assert (menu.title, menu.description, menu.author) == ("Menu", "Soup, then: fish", "Ann; Bo")
    assert menu.keywords == ("soup", "fish", "bread")
