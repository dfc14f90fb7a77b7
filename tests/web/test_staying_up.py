"""The site with an account that may only read, with faulty synonyms, and under a flood."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from msgspec.structs import replace

from engine.search import budget
from tests.support.proxy import Relay
from tests.web.running import Server

# What Elasticsearch's index privileges `read` and `view_index_metadata` allow, of the calls that Pardosa knows.
READING = re.compile(r"/[^_/][^/]*/(_search|_msearch|_count|_mget|_termvectors|_validate/query)(\?.*)?")


def read_only(path, body):
    return None if READING.fullmatch(path) else 403


@pytest.fixture(scope="module")
def running(world, server_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    (folder / "synonyms.txt").write_text("lycosid, wolf\n")
    with Relay(server_url) as relay:
        config = replace(world.config, elasticsearch_servers=(relay.url,))
        server = Server(config, folder, "--no-crawl", PARDOSA_SYNONYMS=str(folder / "synonyms.txt"))
        server.relay, server.synonyms = relay, folder / "synonyms.txt"
        yield server
        server.stop()


@pytest.fixture
def site(running):
    running.relay.fault = read_only
    return running


def test_every_search_works_for_an_account_that_may_only_read(site, at):
    visitor, (wolf,) = site.visitor(), at("wolf")
    assert visitor.found("wolf FOLLOWED BY spiders FOLLOWED BY hunt*") == [wolf]
    assert visitor.found("Spinne NEAR Ordnung NEAR weben") == at("spinnen")
    assert visitor.get("/api/search", q="spidr").json["did_you_mean"] == "spider"
    assert visitor.found("spider", n=5000, explain=True, linked="include", fields="body")
    assert visitor.click(wolf).status == 204
    for path in ("/search", "/similar", "/cached", "/random", "/most-visited", "/api/complete", "/healthz"):
        assert visitor.get(path, q="spider", url=wolf).status == 200, path


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_account_is_no_outage(site, status):
    site.relay.fault = lambda path, body: status
    for path in ("/api/search", "/api/complete", "/healthz"):
        answer = site.visitor().get(path, q="spider")
        assert (answer.status, "account" in answer.text, "retry-after" in answer.headers) == (502, True, False)
    for told in (site.log.read_text(), site.operator().get("/operator").words):
        assert "view_index_metadata" in told
        assert "unavailable" not in told


def test_a_bad_synonym_is_told_to_the_operator_alone(site, at):
    site.synonyms.write_text("car automobile\nlycosid, wolf\n")
    answer = site.visitor().get("/search", q="lycosid")
    assert answer.results == at("wolf", "orb")
    assert "synonyms.txt" not in answer.text
    assert "synonyms.txt, line 1: put commas" in site.operator().get("/operator").words
    assert "pardosa_rule_faults 1.0" in site.operator().get("/metrics").text
    assert site.log.read_text().count("line 1") == 1
    site.synonyms.write_text("lycosid, wolf\n")
    assert "synonyms.txt" not in site.operator().get("/operator").words


def test_guarantee_7_a_flood_from_one_address_is_refused_while_others_search(site, at):
    flood, release, count = site.visitor(), threading.Event(), budget.IN_PROGRESS[0] + 1
    site.relay.fault = lambda path, body: (release.wait(60) and None) if b"stalled" in body else None
    with ThreadPoolExecutor(count) as pool:
        asked = [pool.submit(flood.get, "/api/complete", q="stalled") for _ in range(count)]
        try:
            refused = next(as_completed(asked)).result()
            assert (refused.status, refused.headers["retry-after"]) == (429, "2")
            assert site.visitor().found("hunts") == at("wolf")
        finally:
            release.set()
    assert sorted(each.result().status for each in asked) == [200] * (count - 1) + [429]
