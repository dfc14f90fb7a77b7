import os
import socket
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from benchmarks.source_servers import Vsftpd
from tests.support.commands import crawl, recrawl
from tests.support.sites import page, prose


@contextmanager
def pyftpdlib(root, login=None, **overrides):
    authorizer, commands = DummyAuthorizer(), []
    authorizer.add_user(*login, str(root)) if login else authorizer.add_anonymous(str(root))

    def pre_process_command(self, line, command, argument):
        commands.append(line)
        FTPHandler.pre_process_command(self, line, command, argument)

    members = {"authorizer": authorizer, "pre_process_command": pre_process_command} | overrides
    server = FTPServer(("127.0.0.1", 0), type("Handler", (FTPHandler,), members), ioloop=IOLoop())
    stop = threading.Event()

    def work():
        while not stop.is_set():
            server.serve_forever(timeout=0.02, blocking=False)
        server.close_all()

    thread = threading.Thread(target=work)
    thread.start()
    origin = f"ftp://127.0.0.1:{server.address[1]}"
    yield SimpleNamespace(origin=origin, url=f"{origin}/", commands=commands)
    stop.set()
    thread.join()


@pytest.fixture
def root(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "a.txt").write_text(f"Apples\n{prose('a')}")
    return tmp_path / "files"


def test_from_seed_to_result_and_through_a_change_and_a_deletion(launch, indexed, found):
    server = launch(Vsftpd())
    server.write("robots.txt", "User-agent: *\nDisallow: /pub/private/\n")
    server.write("outside.txt", prose("outside"))
    server.write("pub/README", f"About the archive\n{prose('readme')} wombat")
    server.write("pub/old #1?.txt", f"Old notes\n{prose('old')} numbat")
    server.write("pub/docs/voilà", f"Accents\n{prose('accents')}")
    server.write(os.fsdecode(b"pub/docs/caf\xe9.html"), page("Coffee", "../README"))
    server.write("pub/private/secret.txt", prose("secret"))
    server.write("pub/release.tar.gz", b"\x1f\x8b")
    crawl(f"{server.origin}/pub")
    kept = {"/pub/", "/pub/README", "/pub/docs/", "/pub/docs/voil%C3%A0", "/pub/docs/caf%E9.html"}
    before = indexed(server)
    assert before.keys() == kept | {"/pub/old%20%231%3F.txt"}
    assert before["/pub/README"]["modified_at"]
    assert found("wombat") == [f"{server.origin}/pub/README"]
    assert server.connections == 1

    server.write("pub/README", f"About the archive\n{prose('readme')} platypus")
    (server.root / "pub/old #1?.txt").unlink()
    recrawl()
    assert "/pub/old%20%231%3F.txt" in indexed(server), "550 may be a passing fault, so once is not enough"
    recrawl()
    after = indexed(server)
    assert after.keys() == kept
    assert "platypus" in after["/pub/README"]["body"]
    assert after["/pub/docs/voil%C3%A0"]["fetched_at"] == before["/pub/docs/voil%C3%A0"]["fetched_at"]


def test_a_pasv_address_is_never_followed(launch, root, indexed):
    without_epsv = {name: rules for name, rules in FTPHandler.proto_cmds.items() if name != "EPSV"}
    # Only 127.0.0.1 listens on the data port, so the crawl works only if it ignores the address that is named.
    server = launch(pyftpdlib(root, masquerade_address="127.0.0.2", proto_cmds=without_epsv))
    crawl(server.url)
    assert "PASV" in server.commands
    assert indexed(server).keys() == {"/", "/a.txt"}


def test_links_neither_add_commands_nor_reach_a_server_that_no_seed_names(launch, root, serve, indexed):
    server = launch(pyftpdlib(root))
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        port = bystander.getsockname()[1]
        others = [f"{scheme}://127.0.0.1:{port}/0a" for scheme in ("ftp", "gopher", "nntp")]
        (root / "links.html").write_text(page("links", "x%0D%0ADELE%20a.txt", *others))
        crawl(server.url, "--scope", "web")
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()
    assert not any("DELE" in command for command in server.commands)
    assert indexed(server).keys() == {"/", "/a.txt", "/links.html"}


def test_a_login_an_unchanged_file_and_the_size_limit(launch, root, indexed):
    server = launch(pyftpdlib(root, login=("reader", "open: sesame")))
    (root / "large.txt").write_text("word " * 2000)
    login = 'login = { username = "reader", password = "open: sesame" }'
    Path("pardosa.toml").write_text(f'DOWNLOAD_MAXSIZE = 5000\n[[site]]\nseeds = "{server.url}"\n{login}')
    crawl()
    recrawl()
    assert {path: it["private"] for path, it in indexed(server).items()} == {"/": True, "/a.txt": True}
    assert [line for line in server.commands if line.startswith("RETR") and "robots" not in line] == ["RETR /a.txt"]


@pytest.mark.parametrize("refusal", ["530 Sorry, too many clients", "550 Permission denied", "553 Not today"])
def test_only_no_such_file_means_that_there_is_no_robots_file(root, indexed, refusal):
    (root / "robots.txt").write_text("User-agent: *\nDisallow: /a.txt")

    def retrieve(self, path):
        return self.respond(refusal) if path.endswith("robots.txt") else FTPHandler.ftp_RETR(self, path)

    with pyftpdlib(root, ftp_RETR=retrieve) as server:
        assert f"robots.txt: FTP {refusal}" in crawl(server.url, RETRY_TIMES=0, status=1).stderr
    assert not indexed() and not [line for line in server.commands if "a.txt" in line]


def test_a_server_that_is_full_at_login_is_asked_for_its_robots_file_again(root, indexed):
    (root / "robots.txt").write_text("User-agent: *\nDisallow: /a.txt")
    refusals = ["530 Sorry, the maximum number of clients (5) are already connected"]

    def password(self, line):
        return self.respond(refusals.pop()) if refusals else FTPHandler.ftp_PASS(self, line)

    with pyftpdlib(root, ftp_PASS=password) as server:
        crawl(server.url)
    assert indexed().keys() == {server.url, f"{server.url}robots.txt"} and not refusals
