"""What the last release stored opens whole in today's code, with no step by hand. Only commands and HTTP are used."""

import json
import re
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import urllib3

from engine.index.migration import needs_upgrade
from tests.semantic.conftest import encoder  # noqa: F401
from tests.support.commands import crawl, pardosa, start, wait_for
from tests.support.proxy import Relay
from tests.support.released import needs_history, released, start_released
from tests.support.sites import Reply, hub, page

TOKEN = "sesame"
OPERATOR = {"authorization": f"Bearer {TOKEN}"}
TEXTS = {
    "/cars": page("Garage", text="We repair the engine and the brakes of any automobile."),
    "/bread": page("Bakery", text="Knead the dough, let it rise, and bake the loaf in a hot oven."),
    "/old": page("Obsolete", text="A notice about the quagga, which the operator removes."),
}


@pytest.fixture(params=["sqlite", "postgres"])
def state(request, config, monkeypatch):
    url = request.getfixturevalue("postgres_server").url if request.param == "postgres" else ""
    monkeypatch.setenv("PARDOSA_STATE_URL", url)


@contextmanager
def serving(process):
    """Yields the site's address."""
    try:
        said = process.stdout.readline()
        assert said.startswith("Search at "), process.stderr.read()
        yield said.split()[-1].rstrip("/")
    finally:
        process.terminate()
        process.said = process.communicate(timeout=60)[1]
    assert "Traceback" not in process.said, process.said


def found(site, query, headers=None):
    reply = urllib3.request("GET", f"{site}/api/search", fields={"q": query}, headers=headers)
    assert reply.status == 200, reply.data
    return [result["url"] for result in reply.json()["results"]]


def indices(cluster):
    return cluster.request("GET", f"/{cluster.index}-v*,-{cluster.index}-vectors*/_alias")


def is_upgraded(cluster):
    names = list(indices(cluster))
    return len(names) == 1 and not names[0].endswith("-v1")


def records(path):
    return {record["url"]: record for record in map(json.loads, Path(path).read_text().splitlines())}


def assert_nothing_is_lost(before, after):
    assert after.keys() == before.keys()
    assert all({name: after[url][name] for name in record} == record for url, record in before.items())


@needs_history
def test_all_that_the_last_release_stored_opens_whole(state, serve, cluster, monkeypatch):
    main = serve(TEXTS | {"/": page("Contents", *TEXTS, "http://elsewhere.example/okapi")})
    failing, secret = serve(hub(14)), page("Salaries", text="The payroll of the aardvark department.")
    wiki = serve({"/": lambda request: secret if request.headers["Cookie"] == "session=1" else Reply(status=401)})
    Path("pardosa.toml").write_text(f'[[site]]\nseeds = "{wiki.url}"\nlogin = {{ cookie = "session=1" }}\n')
    Path("synonyms.txt").write_text("jalopy, automobile\n")
    Path("pins.txt").write_text(f"breakfast => {main.origin}/bread\n")
    for name, value in {"SYNONYMS": "synonyms.txt", "PINS": "pins.txt", "OPERATOR_TOKEN": TOKEN}.items():
        monkeypatch.setenv(f"PARDOSA_{name}", value)

    released("crawl", main.url, failing.url, wiki.url)
    failing.pages |= {f"/p{number}": Reply("gone", 410) for number in range(12)}
    assert "Held: 12 pages" in released("crawl", "--revisit", "all")
    released("remove", f"{main.origin}/old")
    released("export", "before.jsonl")
    with serving(start_released("serve", "--port", 0, "--no-crawl")) as site:
        assert [found(site, "knead dough") for _ in range(3)] == [[f"{main.origin}/bread"]] * 3

    def assert_search_answers(site):
        assert found(site, "jalopy") == [f"{main.origin}/cars"]
        assert found(site, "breakfast") == [f"{main.origin}/bread"]
        assert found(site, "topicp3")[0] == f"{failing.origin}/p3"
        assert (found(site, "quagga"), found(site, "aardvark")) == ([], [])
        assert found(site, "aardvark", OPERATOR) == [wiki.url]

    def is_searched_and_upgraded(site):
        time.sleep(0.3)
        assert found(site, "automobile") == [f"{main.origin}/cars"]
        return is_upgraded(cluster)

    copying = threading.Event()
    with Relay(cluster.servers[0]) as relay:
        relay.fault = lambda path, body: None if "_bulk" not in path or copying.wait(120) else "refuse"
        server = start("pardosa", "serve", "--port", 0, "--no-crawl", "-s", f"ELASTICSEARCH_SERVERS={relay.url}")
        with serving(server) as site:
            wait_for(lambda: len(indices(cluster)) == 2)
            assert_search_answers(site)
            copying.set()
            wait_for(lambda: is_searched_and_upgraded(site) and not needs_upgrade(cluster))
            assert_search_answers(site)
            queries = urllib3.request("GET", f"{site}/operator/queries", headers=OPERATOR).data.decode()
            assert re.search(r"knead dough\s*3\b", re.sub("<[^>]*>", " ", queries))
    assert "Upgrading the index" in server.said

    pardosa("export", "after.jsonl")
    assert_nothing_is_lost(before := records("before.jsonl"), records("after.jsonl"))
    assert "Upgrading" not in crawl("--revisit", "all").stderr
    assert "/old" not in main.requested[-3:]
    sites = json.loads(pardosa("status", "--json").stdout)["sites"]
    assert sorted((each["pages"], each["held"]) for each in sites) == [(1, 0), (3, 0), (15, 12)]
    pardosa("confirm", failing.authority)
    assert cluster.request("GET", f"/{cluster.index}/_count")["count"] == len(before) - 12

    for name in indices(cluster):
        cluster.request("DELETE", f"/{name}")
    assert f"Imported {len(before)} pages" in pardosa("import", "before.jsonl").stdout
    assert cluster.request("GET", f"/{cluster.index}/_count?q=private:true")["count"] == 1


@needs_history
@pytest.mark.usefixtures("encoder")
def test_the_last_release_s_vectors_are_kept(state, serve, monkeypatch):
    monkeypatch.setenv("PARDOSA_SEMANTIC", "true")
    site = serve(TEXTS | {"/": page("Contents", *TEXTS)})
    released("crawl", site.url)
    pardosa("reindex")
    assert "covers 4 pages, 0 of them embedded" in pardosa("embed").stdout
    answer = json.loads(pardosa("search", "fixing a motor vehicle", "--json").stdout)
    assert answer["results"][0]["url"] == f"{site.origin}/cars"


@needs_history
@pytest.mark.parametrize("last_request", ["/_bulk", "/_aliases"], ids=["while copying", "after the alias has moved"])
def test_an_upgrade_survives_kill_9_and_two_crawls_at_once(serve, cluster, indexed, last_request):
    site = serve(hub(5))
    released("crawl", site.url)
    before = {url: it["body"] for url, it in indexed().items()}
    with Relay(cluster.servers[0]) as relay:
        doomed = start("pardosa", "crawl", "-s", f"ELASTICSEARCH_SERVERS={relay.url}")
        relay.fault = lambda path, body: doomed.kill() if path.startswith(last_request) else None
        doomed.communicate()
    assert (doomed.returncode, len(indices(cluster))) == (-9, 2)
    assert {url: it["body"] for url, it in indexed().items()} == before
    both = [start("pardosa", "crawl") for _ in range(2)]
    said = "".join(it.communicate()[1] for it in both)
    assert [it.returncode for it in both] == [0, 0], said
    assert said.count(f"Upgrading the index {cluster.index} ") == (last_request == "/_bulk")
    assert is_upgraded(cluster)
    assert indexed().keys() == before.keys()
    assert len(cluster.request("GET", f"/{cluster.index}*/_alias")) == 2


def test_an_index_of_a_newer_version_is_refused_and_left_alone(serve, cluster):
    definition = {"mappings": {"_meta": {"pardosa": "web", "version": 999}}, "aliases": {cluster.index: {}}}
    cluster.request("PUT", f"/{cluster.index}-v999", definition)
    for command in (["crawl", serve(hub(0)).url], ["serve", "--port", 0], ["reindex"], ["export", "pages.jsonl"]):
        assert "made by a newer Pardosa" in pardosa(*command, status=1).stderr
    assert list(indices(cluster)) == [f"{cluster.index}-v999"]
