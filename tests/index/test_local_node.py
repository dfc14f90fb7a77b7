import json
import shutil
import socket
import time
from http.client import HTTPConnection
from ipaddress import ip_address

import psutil
import pytest
import urllib3

from benchmarks.rig import free_port
from engine import config as configuration
from engine.index.node import LocalNode
from tests.support.commands import crawl, pardosa, start, wait_for
from tests.support.released import needs_history, released
from tests.support.sites import page

FROM_A_WEB_PAGE = [
    {"Origin": "https://stranger.example"},
    {"Origin": "null"},
    {"Origin": "http://localhost:8000"},
    {"Host": "stranger.example"},
    {"Host": "localhost.stranger.example"},
    {"Sec-Fetch-Site": "cross-site"},
    {"Referer": "http://stranger.example/"},
]


@pytest.fixture
def port(monkeypatch, tmp_path):
    monkeypatch.setenv("PARDOSA_NODE_PORT", str(number := free_port()))
    monkeypatch.setenv("PARDOSA_NODE_HEAP_MB", "512")
    yield number
    pardosa("node", "stop")
    shutil.rmtree((tmp_path / "home" / "node").resolve(), ignore_errors=True)


def nodes_on(port):
    marks = {f"-Dpardosa.port={port}", f"-Ehttp.port={port}"}
    return [it for it in psutil.process_iter(["cmdline"]) if marks & set(it.info["cmdline"] or [])]


def wolves(port):
    reply = urllib3.request("GET", f"http://127.0.0.1:{port}/web/_count?q=wolves", retries=False)
    return reply.json().get("count")


def assert_web_pages_are_refused(port):
    for headers in FROM_A_WEB_PAGE:
        for method, path in (("POST", "/web/_delete_by_query?q=*:*&refresh=true"), ("GET", "/web/_search")):
            connection = HTTPConnection("127.0.0.1", port)
            # The operator may type the address, and a page may then use the same connection.
            connection.request("GET", "/", headers={"Sec-Fetch-Site": "none", "Host": f"localhost:{port}"})
            assert b"cluster_name" in connection.getresponse().read()
            connection.request(method, path, headers=headers)
            reply = connection.getresponse()
            assert (reply.status, b"wolves" in reply.read()) == (403, False), headers


def test_two_commands_get_one_guarded_node_that_is_reused_stopped_and_started_again_with_its_pages(serve, port):
    site = serve({"/": page("wolves")})
    assert "not running" in pardosa("node", "status", status=1).stdout
    commands = [start("pardosa", "crawl", site.url), start("pardosa", "node", "start")]
    said = "".join(command.communicate()[1] for command in commands)
    assert [command.returncode for command in commands] == [0, 0], said
    assert said.count("Starting the local search node") == 1
    (node,) = nodes_on(port)
    assert node.uids().real != 0
    sockets = [it for process in (node, node.parent()) for it in process.net_connections()]
    listening = [it.laddr for it in sockets if it.status == psutil.CONN_LISTEN]
    assert all(ip_address(it.ip.removeprefix("::ffff:")).is_loopback for it in listening)

    assert_web_pages_are_refused(port)
    assert wolves(port) == 1
    with socket.create_connection(("127.0.0.1", port)) as as_curl_sends_it:
        as_curl_sends_it.sendall("GET /web/_count?q=café HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert as_curl_sends_it.recv(12) == b"HTTP/1.1 200"
    assert urllib3.request("PUT", f"http://127.0.0.1:{port}/an-index-of-the-users").status == 200
    assert f"process {node.pid}" in pardosa("node", "start").stdout
    assert "another PARDOSA_HOME" in pardosa("node", "start", "-s", "PARDOSA_HOME=other", status=1).stderr

    assert "has stopped" in pardosa("node", "stop").stdout
    assert not nodes_on(port)
    assert json.loads(pardosa("search", "wolves", "--json").stdout)["results"][0]["url"] == site.url


@needs_history
def test_guarantee_7_a_hung_node_is_restarted_and_so_is_one_that_the_last_release_left_running(serve, port):
    released("crawl", serve({"/": page("wolves")}).url)
    (unguarded,) = nodes_on(port)
    local = LocalNode(configuration.load(), print)
    local.hung_seconds = 12
    local.start()
    (node,) = nodes_on(port)
    assert node != unguarded
    assert_web_pages_are_refused(port)
    assert wolves(port) == 1

    node.suspend()
    assert "is not answering" in pardosa("node", "status", status=1).stdout
    wait_for(lambda: not node.is_running())
    wait_for(lambda: time.sleep(0.2) or wolves(port) == 1, 200)
    assert "is running" in pardosa("node", "status").stdout
    pardosa("node", "stop")
    assert "The node does not answer, so it is killed" in local.log_file.read_text()


def test_nothing_is_written_to_whatever_else_holds_the_port(serve):
    stranger, site = serve({"/": '{"cluster_name": "payroll"}'}), serve({"/": page("wolves")})
    port = stranger.origin.rpartition(":")[2]
    refusal = crawl(site.url, PARDOSA_NODE_PORT=port, status=1).stderr
    assert f"port {port} is held by another program" in refusal
    assert set(stranger.requested) == {"/"}
    assert not site.requested
    assert not nodes_on(port)
