import json
import shutil

import psutil
import pytest
import urllib3

from benchmarks.rig import free_port
from tests.support.commands import crawl, pardosa, start
from tests.support.sites import page


@pytest.fixture
def port(monkeypatch, tmp_path):
    monkeypatch.setenv("PARDOSA_NODE_PORT", str(number := free_port()))
    monkeypatch.setenv("PARDOSA_NODE_HEAP_MB", "512")
    yield number
    pardosa("node", "stop")
    shutil.rmtree((tmp_path / "home" / "node").resolve(), ignore_errors=True)


def nodes_on(port):
    return [it for it in psutil.process_iter(["cmdline"]) if f"-Ehttp.port={port}" in (it.info["cmdline"] or [])]


def test_two_commands_get_one_node_that_is_reused_stopped_and_started_again_with_its_pages(serve, port):
    site = serve({"/": page("wolves")})
    assert "not running" in pardosa("node", "status", status=1).stdout
    commands = [start("pardosa", "crawl", site.url), start("pardosa", "node", "start")]
    said = "".join(command.communicate()[1] for command in commands)
    assert [command.returncode for command in commands] == [0, 0], said
    assert said.count("Starting the local search node") == 1
    (node,) = nodes_on(port)
    assert node.uids().real != 0
    listening = {it.laddr.ip for it in node.net_connections() if it.status == psutil.CONN_LISTEN}
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1"}

    assert urllib3.request("GET", f"http://127.0.0.1:{port}/web/_search?q=wolves").json()["hits"]["total"]["value"] == 1
    assert urllib3.request("PUT", f"http://127.0.0.1:{port}/an-index-of-the-users").status == 200
    assert f"process {node.pid}" in pardosa("node", "start").stdout
    assert "another PARDOSA_HOME" in pardosa("node", "start", "-s", "PARDOSA_HOME=other", status=1).stderr

    assert "has stopped" in pardosa("node", "stop").stdout
    assert not nodes_on(port)
    assert json.loads(pardosa("search", "wolves", "--json").stdout)["results"][0]["url"] == site.url


def test_nothing_is_written_to_whatever_else_holds_the_port(serve):
    stranger, site = serve({"/": '{"cluster_name": "payroll"}'}), serve({"/": page("wolves")})
    port = stranger.origin.rpartition(":")[2]
    refusal = crawl(site.url, PARDOSA_NODE_PORT=port, status=1).stderr
    assert f"port {port} is held by another program" in refusal
    assert set(stranger.requested) == {"/"}
    assert not site.requested
    assert not nodes_on(port)
