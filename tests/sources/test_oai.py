import json
import time
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from benchmarks.source_repository import Catalogue, Work
from tests.support.commands import crawl, pardosa, recrawl, start, wait_for, why
from tests.support.sites import Reply, page, prose, redirect

XML = {"Content-Type": "text/xml", "ETag": None}
OLD = datetime(2020, 1, 1, tzinfo=UTC)


def host(site, catalogue, path="/oai", meddle=lambda arguments, body: None):
    """Serves the catalogue with the oai-repo package. `meddle` may answer in its place."""
    asked, otherwise = [], site.otherwise

    def answer(request):
        address = urlsplit(request.path)
        if address.path != path:
            return otherwise(request) if callable(otherwise) else otherwise
        asked.append(arguments := dict(parse_qsl(address.query)))
        body = catalogue.answer(arguments)
        return meddle(arguments, body) or Reply(body, 422 if b"<error" in body else 200, XML)

    site.otherwise = answer
    return asked


def works(count, **more):
    return {
        f"oai:test:{number}": Work(
            {
                "title": f"Work {number}",
                "description": prose(number),
                "identifier": f"https://doi.org/10.1234/{number}",
            },
            OLD.replace(month=1 + number % 12),
            **more,
        )
        for number in range(count)
    }


def test_from_seed_to_result_and_through_a_change_and_a_deletion(serve, indexed, found):
    site, stranger = serve({}), serve({})
    catalogue = Catalogue(works(7), page_size=3, friends=[f"{site.url}friend", f"{stranger.url}oai"])
    throttled = []

    def throttle_once(arguments, body):
        if "resumptionToken" in arguments and not throttled:
            throttled.append(time.time())
            return Reply(status=503, headers={"Retry-After": 1})
        return None

    asked = host(site, catalogue, meddle=throttle_once)
    host(site, Catalogue({"oai:friend:1": Work({"title": "No address"}, OLD)}), "/friend")
    catalogue.works["oai:test:0"].fields.update(
        description="<p>A wombat &amp; more</p>", creator="Roe, R.", subject="a; b"
    )
    crawl(f"{site.url}oai")
    dois = {f"https://doi.org/10.1234/{number}" for number in range(7)}
    friend = f"{site.url}friend?verb=GetRecord&metadataPrefix=oai_dc&identifier=oai%3Afriend%3A1"
    before = indexed()
    assert before.keys() == dois | {friend}
    first = before["https://doi.org/10.1234/0"]
    assert (first["summary"], first["author"], first["meta_keywords"]) == ("A wombat & more", "Roe, R.", ["a", "b"])
    assert found("wombat") == ["https://doi.org/10.1234/0"]
    assert not any(0.05 < hit.at - throttled[0] < 1 for hit in site.hits)
    assert not stranger.hits
    status = json.loads(pardosa("status", "--json").stdout)
    assert [(each["identify"]["name"], each["records"]) for each in status["repositories"]] == [
        ("Test", 1),
        ("Test", 7),
    ]
    assert "Test: 7 records, up to date" in pardosa("status").stdout
    assert [(each["site"], each["pages"]) for each in status["sites"]] == [(site.authority, 8)]
    assert f"{site.url}oai" in why("https://doi.org/10.1234/0")["scope"]

    now = datetime.now(UTC)
    catalogue.works["oai:test:1"] = Work(catalogue.works["oai:test:1"].fields | {"description": "platypus"}, now)
    catalogue.works["oai:test:2"] = Work(None, now)
    asked.clear()
    recrawl()
    (listing,) = (arguments for arguments in asked if arguments.get("verb") == "ListRecords")
    assert datetime.fromisoformat(listing["from"]) < now and "T" in listing["from"]
    assert indexed().keys() == before.keys() - {"https://doi.org/10.1234/2"}
    assert found("platypus") == ["https://doi.org/10.1234/1"]
    pardosa("remove", site.authority)
    assert not indexed()


def test_a_record_its_landing_page_and_its_file_give_one_result(serve, indexed, found):
    def text(words):
        return Reply(f"{words} {prose(words)}", headers={"Content-Type": "text/plain"})

    site = serve(
        {
            "/": page("home", "/1", "/items/2", "/1/download"),
            "/1": page("Work 0", "/1/download", "/licence/download", text="landingword"),
            "/1/download": text("fulltextword"),
            "/handle/99/2": redirect("/items/2", 302),
            "/items/2": page("Work 1 | Library", "/2/download", "/licence/download", text="itemword"),
            "/2/download": text("thesisword"),
            "/licence/download": text("licenceword"),
            "/3": redirect("/", 302),
        }
    )
    catalogue = Catalogue(works(3))
    handle = "http://hdl.handle.net/99/2"
    for work, url in zip(catalogue.works.values(), (f"{site.url}1", handle, f"{site.url}3"), strict=True):
        work.fields.update(identifier=url, description="recordword")
    host(site, catalogue)
    crawl(site.url)
    crawl(f"{site.url}oai")
    others = {site.url, f"{site.url}3", f"{site.url}licence/download"}
    assert indexed().keys() == others | {f"{site.url}1", handle}
    assert found("recordword AND landingword AND fulltextword") == [f"{site.url}1"]
    assert found("recordword AND itemword AND thesisword") == [handle]
    assert found("licenceword") == [f"{site.url}licence/download"]
    assert why(f"{site.url}1/download")["merged_into"] == f"{site.url}1"

    catalogue.works["oai:test:0"] = Work(None, datetime.now(UTC))
    site.pages["/2/download"] = text("revisedword")
    recrawl()
    assert indexed().keys() == others | {handle}
    assert "revisedword" in indexed()[handle]["body"] and "thesisword" not in indexed()[handle]["body"]


def test_a_set_by_days_with_unreported_deletions_and_no_say_over_another_site(serve, indexed):
    site, other = serve({}), serve({"/a": page("theirs")}, host="127.0.0.2")
    catalogue = Catalogue(works(4), by_second=False, deletions="no")
    for name in list(catalogue.works)[:3]:
        catalogue.works[name] = catalogue.works[name]._replace(sets=("maps",))
    catalogue.works["oai:test:0"].fields["identifier"] = f"{other.url}a"
    host(site, catalogue)
    crawl(f"{site.url}oai?verb=ListRecords&metadataPrefix=oai_dc&set=maps", f"{other.url}a")
    assert sorted(it["title"] for it in indexed().values()) == ["Work 0", "Work 1", "Work 2", "theirs"]
    del catalogue.works["oai:test:1"]
    recrawl()
    assert sorted(it["title"] for it in indexed().values()) == ["Work 0", "Work 2", "theirs"]


def expiring(catalogue):
    """No list is ever served past its second page."""
    pages = []

    def meddle(arguments, body):
        pages[:] = [*pages, 1] if "resumptionToken" in arguments else []
        return (
            Reply(catalogue.answer({"verb": "ListRecords", "resumptionToken": "x"}), 422, XML)
            if len(pages) > 1
            else None
        )

    return meddle


def circling(catalogue):
    lists = []

    def meddle(arguments, body):
        if b"</resumptionToken>" in body and b"></resumptionToken>" not in body and len(lists) < 3:
            lists.append(body)
        elif "resumptionToken" in arguments:
            token = lists[0][lists[0].index(b"<resumptionToken") : lists[0].index(b"</ListRecords>")]
            return Reply(body.replace(b"<ListRecords>", b"<ListRecords>" + token), headers=XML)
        return None

    return meddle


def cut_once(catalogue):
    cut = []

    def meddle(arguments, body):
        if "resumptionToken" in arguments and not cut:
            cut.append(body[: body.index(b"</record>")])
            return Reply(cut[0], headers=XML)
        return None

    return meddle


@pytest.mark.parametrize("fault", [expiring, circling, cut_once])
def test_the_harvest_completes_and_ends_whatever_the_tokens_do(serve, indexed, fault):
    site, catalogue = serve({}), Catalogue(works(12), page_size=3)
    asked = host(site, catalogue, meddle=fault(catalogue))
    crawl(f"{site.url}oai")
    assert len(indexed()) == 12
    assert len(asked) < 40


def test_a_harvest_ends_when_nothing_is_new_and_when_every_answer_is_identify(serve, indexed):
    site, catalogue = serve({}), Catalogue(works(2))
    asked = host(site, catalogue)
    host(site, catalogue, "/stuck", lambda *_: Reply(catalogue.answer({"verb": "Identify"}), headers=XML))
    assert "an unexpected reply" in crawl(f"{site.url}oai", f"{site.url}stuck", status=1).stderr
    asked.clear()
    crawl(f"{site.url}oai", "--revisit", "all")
    assert len(indexed()) == 2 and [each["verb"] for each in asked if each] == ["Identify", "ListRecords"]


def test_a_harvest_that_is_killed_goes_on_from_its_token_and_loses_nothing(serve, indexed):
    site = serve({})
    asked = host(site, Catalogue(works(120), page_size=10), meddle=lambda *_: time.sleep(0.03))
    with start("pardosa", "crawl", f"{site.url}oai") as crawler:
        wait_for(lambda: len(asked) >= 8)
        crawler.kill()
    crawl()
    assert len(indexed()) == 120
    assert sum("metadataPrefix" in arguments for arguments in asked) == 1


def test_the_operator_may_harvest_a_base_url_that_robots_disallows_and_nothing_else(serve, indexed):
    site = serve({"/robots.txt": "User-agent: *\nDisallow: /cgi/", "/cgi/users": page("users")})
    catalogue = Catalogue(works(3), page_size=2, friends=[f"{site.url}cgi/users"])
    host(site, catalogue, "/cgi/oai2")
    assert f'seeds = "{site.url}cgi/oai2" harvest = true' in crawl(f"{site.url}cgi/oai2", status=1).stderr
    assert not site.requested
    Path("pardosa.toml").write_text(f'[[site]]\nseeds = "{site.url}cgi/oai2"\nharvest = true')
    crawl()
    assert len(indexed()) == 3
    assert {path.partition("?")[0] for path in site.requested} == {"/cgi/oai2"}


def test_a_harvest_follows_a_302_under_the_guard_and_the_other_servers_rules(serve, indexed):
    front = serve({})
    mirror = serve({"/robots.txt": "User-agent: *\nCrawl-delay: 0.2", "/about/": page("about")})
    front.pages = {"/robots.txt": "", "/sitemap.xml": Reply(status=404)}
    host(mirror, Catalogue(works(5), page_size=2))
    front.otherwise = lambda request: redirect(mirror.origin + request.path, 302)
    assert "private address" in crawl(f"{front.url}oai", status=1).stderr
    assert not mirror.hits

    crawl(f"{mirror.url}about/")
    mirror.hits.clear()
    crawl(f"{front.url}oai")
    dois = {f"https://doi.org/10.1234/{number}" for number in range(5)}
    assert dois <= indexed().keys()
    assert min(later.at - earlier.at for earlier, later in pairwise(mirror.hits)) >= 0.2
    assert f"{front.url}oai" in why("https://doi.org/10.1234/0")["scope"]

    mirror.pages["/robots.txt"] = "User-agent: *\nDisallow: /oai"
    mirror.hits.clear()
    crawl(f"{front.url}oai", "--revisit", "all", status=1)
    assert not mirror.requested and dois <= indexed().keys()
    (repository,) = json.loads(pardosa("status", "--json").stdout)["repositories"]
    assert "forbidden by robots.txt" in repository["state"]
