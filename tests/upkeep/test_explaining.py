import csv
import json
import threading

import pytest

from engine.errors import PardosaError
from engine.index.migration import reindex
from engine.stores import Stores
from tests.support.commands import crawl, pardosa, recrawl, why
from tests.support.sites import Reply, hub, page, redirect


def test_why_answers_for_any_url(serve, config):
    site = serve(
        {
            "/d/": page("home", "a", "/out", "no/x"),
            "/d/a": page("a", "/out"),
            "/robots.txt": "User-agent: *\nDisallow: /d/no",
        }
    )
    crawl(f"{site.url}d/")
    known = why(f"{site.authority}/d/a#part")
    assert (known["in_index"], known["found_on"], known["depth"]) == (True, f"{site.url}d/", 1)
    assert known["next_due_at"] > known["history"][0]["at"]
    outside = why(f"{site.url}out")
    assert (outside["outcome"], outside["linked_from"]) == ("out of scope", [f"{site.url}d/", f"{site.url}d/a"])
    assert "forbidden by robots.txt" in pardosa("why", f"{site.url}d/no/x").stdout
    for path, prospect in {"d/no/y": "robots.txt forbids", "d/b": "pardosa submit", "e": "out of scope"}.items():
        assert prospect in why(site.url + path)["summary"]
    assert "not a URL" in pardosa("why", "mailto:me", status=1).stderr


def test_status_lists_broken_links_with_their_pages_and_prints_no_escape_code(serve, config):
    assert "Nothing has been crawled" in pardosa("status").stdout
    odd = Reply(headers={"Content-Type": "x/\x1b[2Jy"})
    site = serve(
        {
            "/": page("home", "/a", "/lost", "/hop", "/odd"),
            "/a": page("a", "/lost"),
            "/hop": redirect("/gone"),
            "/odd": odd,
        }
    )
    crawl(site.url, RETRY_TIMES=0)
    rows = [
        [cell.replace(site.origin, "") for cell in row]
        for row in csv.reader(pardosa("status", "--csv").stdout.splitlines())
    ]
    assert rows[1:] == [
        ["/lost", "not found (HTTP 404)", "/"],
        ["/lost", "not found (HTTP 404)", "/a"],
        ["/hop", "redirects to /gone, which is broken", "/"],
    ]
    (health,) = json.loads(pardosa("status", "--json").stdout)["sites"]
    assert (health["state"], health["pages"], health["queued"]) == ("ok", 2, 0)
    assert "\x1b" not in pardosa("status", site.authority).stdout + pardosa("why", f"{site.url}odd").stdout
    assert "no site called" in pardosa("status", "other.example", status=1).stderr


def test_reindex_never_pauses_search_and_keeps_what_is_crawled_meanwhile(serve, indexed, cluster):
    site = serve(hub(40))
    crawl(site.url)
    counts, done = set(), threading.Event()

    def watch():
        while not done.wait(0.02):
            counts.add(cluster.request("GET", f"/{cluster.index}/_count")["count"])

    watcher = threading.Thread(target=watch)
    watcher.start()
    site.pages["/p1"] = page("topicp1", text=f"{indexed(site)['/p1']['first_lines'][1]}</p><p>added later")
    mover = threading.Thread(target=pardosa, args=("reindex",))
    mover.start()
    recrawl()
    mover.join()
    done.set()
    watcher.join()
    assert counts == {41}
    assert "added later" in indexed(site)["/p1"]["body"]
    assert f"{cluster.index}-v1" not in cluster.request("GET", f"/{cluster.index}*/_alias")
    site.hits.clear()
    crawl()
    assert site.hits == []


def test_a_reindex_interrupted_at_any_request_loses_nothing(serve, indexed, config, cluster, monkeypatch):
    site = serve(hub(3) | {"/p0": page("p0", "http://elsewhere.example/")})
    crawl(site.url)
    before, stores = indexed(), Stores(config, print)
    send, budget = stores.cluster.request, 0

    def until_interrupted(*arguments, **options):
        nonlocal budget
        if (budget := budget - 1) < 0:
            raise PardosaError("interrupted")
        return send(*arguments, **options)

    monkeypatch.setattr(stores.cluster, "request", until_interrupted)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    for allowed in range(6, 44, 5):
        budget = allowed
        with pytest.raises(PardosaError, match="interrupted"):
            reindex(stores)
        assert indexed() == before
    budget = 1000
    assert reindex(stores)[1] == 4
    assert indexed() == before
    assert len(cluster.request("GET", f"/{cluster.index}*/_alias")) == 2
