import select
import socket
import socketserver
import threading
from base64 import b64encode

import pytest

from benchmarks.rig import free_port
from tests.support.commands import crawl
from tests.support.sites import hub, page
from tests.support.state import outcomes
from tests.support.tls import certified


class Tunnel(socketserver.StreamRequestHandler):
    """A forward proxy that asks for a login, and then connects wherever it is told."""

    def handle(self):
        lines = list(iter(lambda: self.rfile.readline().decode().strip(), ""))
        verb, target, _ = lines[0].split()
        self.server.asked.append(f"{verb} {target}")
        if f"Proxy-Authorization: Basic {b64encode(b'staff:open sesame').decode()}" not in lines:
            self.wfile.write(b"HTTP/1.1 407 Who is there\r\n\r\n")
            return
        address, _, port = target.rpartition(":")
        with socket.create_connection((address.strip("[]"), int(port))) as far:
            self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            ends = {self.connection: far, far: self.connection}
            while data := (ready := select.select(list(ends), [], [])[0][0]).recv(65536):
                ends[ready].sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.asked, server.daemon_threads, server.handle_error = [], True, lambda *_: None
        server.authority = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_many_names_on_one_address_share_a_budget(serve, indexed):
    shared, alone = serve({}), serve(hub(8))
    shared.pages["/"] = lambda request: page(request.headers["Host"])
    seeds = [shared.url.replace("127.0.0.1", f"site{number}.localhost") for number in range(8)]
    crawl(alone.url, *seeds, DOWNLOAD_DELAY=0.3, PARDOSA_HOSTS_PER_ADDRESS=2)
    assert set(seeds) <= indexed().keys()
    # Unhindered, the eight would be done in three delays.
    assert shared.hits[-1].at - shared.hits[0].at >= (len(shared.hits) - 3) * 0.15 > 3
    assert len(indexed(alone)) == 9


def test_ipv6_sites_are_crawled_and_guarded(serve, indexed):
    unnamed = serve({"/": page("private")}, host="[::1]")
    site = serve(hub(2) | {"/p0": page("p0", unnamed.url)}, host="[::1]")
    crawl(site.url.replace("::1", "0:0:0:0:0:0:0:1"), "--scope", "web")
    assert indexed(site).keys() == {"/", "/p0", "/p1"}
    assert (unnamed.hits, outcomes()[unnamed.url]) == ([], "private address")


def test_a_proxy_is_asked_only_for_addresses_that_the_guard_has_passed(serve, indexed, proxy, tmp_path, monkeypatch):
    tls, authority = certified(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    unnamed, secure, misnamed = serve({"/": page("private")}), serve({"/": page("secure")}, tls=tls), serve({}, tls=tls)
    lures = [unnamed.url, unnamed.url.replace("127.0.0.1", "lure.localhost")]
    plain = serve({"/": page("plain", *lures)})
    by_name, wrong_name = (site.url.replace("127.0.0.1", "www.localhost") for site in (plain, misnamed))
    through = f"http://staff:open%20sesame@{proxy.authority}"
    crawl(by_name, secure.url, wrong_name, "--scope", "web", PARDOSA_PROXY=through, status=1)
    assert indexed().keys() == {by_name, secure.url}
    assert [outcomes()[url] for url in (*lures, wrong_name)] == ["private address"] * 2 + ["bad certificate"]
    over_ipv4 = {line for line in proxy.asked if "[::1]" not in line}
    assert over_ipv4 == {f"CONNECT {site.authority}" for site in (plain, secure, misnamed)}
    assert plain.hits[0].headers["Host"].startswith("www.localhost")
    assert "Proxy-Authorization" not in plain.hits[0].headers
    assert not unnamed.hits


def test_a_proxy_that_fails_is_named_and_never_bypassed(serve, config, proxy):
    site = serve(hub(1))
    for through, complaint in {
        f"staff:sesame@{proxy.authority}": "Check the login in PARDOSA_PROXY",
        f"staff:sesame@127.0.0.1:{free_port()}": "does not answer",
        f"socks5://staff:sesame@{proxy.authority}": "PARDOSA_PROXY takes a URL",
    }.items():
        said = crawl(site.url, PARDOSA_PROXY=through, RETRY_TIMES=0, status=1).stderr
        assert complaint in said
        assert "sesame" not in said
    assert not site.hits
