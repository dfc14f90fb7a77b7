"""Each mistake gives one clear line and a non-zero exit."""

from pathlib import Path

import pytest

from benchmarks.rig import free_port
from tests.support.commands import crawl, pardosa
from tests.support.proxy import Relay
from tests.support.sites import hub, page
from tests.support.tls import certified


def only_line(done):
    (line,) = (done.stdout + done.stderr).splitlines()
    return line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["web", "-a", "seeds=htp://example.org/"], "does not start with http"),
        (["web", "-a", "seeds=seeds.txt"], "neither a file that exists nor a URL"),
        (["web", "-a", "seed=http://127.0.0.1/"], "nearest known one is seeds"),
        (["web", "-a", "seeds=http://127.0.0.1/", "-a", "scope=site"], "scope is one of folder"),
        (["web", "-s", "DOWNLOAD_DELAY=soon"], "DOWNLOAD_DELAY"),
        (["web", "-s", "ELASTICSEARCH_INDX=a"], "nearest known one is ELASTICSEARCH_INDEX"),
        (["web"], "nothing to crawl yet"),
    ],
)
def test_a_mistyped_command(config, monkeypatch, arguments, cause):
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "engine.settings")
    assert cause in only_line(pardosa("crawl", *arguments, program="scrapy", status=1))


def test_a_seed_that_fails_says_why_and_works_once_it_is_mended(serve, indexed):
    site = serve({"/robots.txt": "User-agent: *\nDisallow: /", "/": page("home")})
    assert "forbidden by robots.txt" in only_line(crawl(site.url, status=1))
    site.pages["/robots.txt"] = ""
    assert "not found" in only_line(crawl(f"{site.url}tpyo/", status=1))
    assert "connection refused" in only_line(crawl(f"http://127.0.0.1:{free_port()}/", status=1, RETRY_TIMES=0))
    crawl(site.url)
    assert indexed(site).keys() == {"/"}
    assert "Note: the seed" in crawl(RETRY_TIMES=0).stderr


def test_certificates_are_verified_and_a_seed_needs_no_scheme(serve, indexed, tmp_path, monkeypatch):
    context, authority = certified(tmp_path)
    secure, plain = serve({"/": page("secure")}, tls=context), serve({"/": page("plain")})
    assert "bad certificate" in only_line(crawl(secure.authority, status=1))
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    Path("seeds.txt").write_bytes(
        f"# our sites\r\n\r\n{secure.authority}\r\n {plain.authority} # old\r\n".encode("utf-16")
    )
    crawl("seeds.txt")
    assert indexed().keys() == {secure.url, plain.url}


def test_an_unreachable_cluster(serve, config):
    done = crawl(serve(hub(0)).url, ELASTICSEARCH_SERVERS=f"http://me:hunter2@127.0.0.1:{free_port()}", status=1)
    assert "cannot reach the search cluster" in only_line(done)
    assert "hunter2" not in done.stderr


def test_an_index_of_someone_elses_is_left_alone(serve, cluster):
    cluster.request("PUT", f"/{cluster.index}")
    assert "not made by Pardosa" in only_line(crawl(serve(hub(0)).url, status=1))


@pytest.mark.parametrize(
    ("login", "header"),
    [
        ({"ELASTICSEARCH_USERNAME": "me", "ELASTICSEARCH_PASSWORD": "hunter2"}, "Basic bWU6aHVudGVyMg=="),
        ({"ELASTICSEARCH_API_KEY": "hunter2"}, "ApiKey hunter2"),
    ],
)
def test_a_cluster_with_tls_and_a_login(serve, indexed, server_url, tmp_path, login, header):
    site, (context, authority) = serve(hub(0)), certified(tmp_path)
    with Relay(server_url, context, header) as relay:
        assert "bad certificate" in only_line(crawl(site.url, ELASTICSEARCH_SERVERS=relay.url, **login, status=1))
        trusting = {"ELASTICSEARCH_SERVERS": relay.url, "ELASTICSEARCH_CA": authority}
        assert "ELASTICSEARCH_PASSWORD" in only_line(crawl(site.url, **trusting, status=1))
        assert "hunter2" not in crawl(site.url, **trusting, **login, LOG_LEVEL="DEBUG").stderr
    assert indexed().keys() == {site.url}
