"""Real FTP, Gopher and news servers on loopback, for the tests and the benchmark of each source."""

import os
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

_UNPACKED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pardosa-test-servers"


class NotInstalledError(Exception):
    pass


def program(name: str) -> str:
    found = shutil.which(name, path=f"{_UNPACKED}/usr/sbin:/usr/sbin:{os.environ['PATH']}")
    if found is None:
        raise NotInstalledError(f"{name} is missing. On Debian or Ubuntu, run .ci/steps/sources")
    return found


class Inetd:
    """Runs a program for each connection, which is how these servers are meant to be started."""

    scheme = ""

    def __init__(self) -> None:
        # Servers give up root, so the folder must be one that anybody can reach.
        self.home = Path(tempfile.mkdtemp(prefix="pardosa-server-"))
        self.home.chmod(0o755)
        self.root = self.home / "root"
        self.root.mkdir()
        self.connections = 0
        libraries = ":".join(map(str, _UNPACKED.glob("usr/lib/*-linux-*")))
        self.environment = {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": libraries, "SNROOT": str(self.root)}
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve)  # type: ignore[arg-type]
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        self.origin = f"{self.scheme}://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/"

    def command(self) -> Sequence[str]:
        raise NotImplementedError

    def write(self, path: str, content: str | bytes) -> None:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)

    def __enter__(self) -> Self:
        try:
            self._command = self.command()
        except NotInstalledError:
            self._clean_up()
            raise
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._clean_up()

    def _clean_up(self) -> None:
        self._server.server_close()
        shutil.rmtree(self.home)

    def _serve(self, connection: socket.socket, *_: object) -> None:
        # sn writes a reply in pieces, and would wait 40 ms for the acknowledgement of each first one.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connections += 1
        quiet = subprocess.DEVNULL
        wire = connection.fileno()
        subprocess.run(self._command, stdin=wire, stdout=wire, stderr=quiet, env=self.environment)


class Vsftpd(Inetd):
    scheme = "ftp"

    def command(self) -> Sequence[str]:
        settings = self.home / "vsftpd.conf"
        rules = "listen=NO anonymous_enable=YES ftp_username=nobody run_as_launching_user=YES seccomp_sandbox=NO"
        settings.write_text("\n".join([*rules.split(), f"anon_root={self.root}", ""]))
        return [program("vsftpd"), str(settings)]


class Gophernicus(Inetd):
    scheme = "gopher"

    def command(self) -> Sequence[str]:
        # No root check, throttling, virtual hosts, scripts or syslog.
        options = ["-nr", "-nm", "-nv", "-nx", "-ns", "-h", "127.0.0.1", "-p", str(self.port), "-r", str(self.root)]
        return [program("gophernicus"), *options]


class Sn(Inetd):
    scheme = "nntp"

    def command(self) -> Sequence[str]:
        return [program("snntpd.bin")]

    def post(self, group: str, articles: Iterable[bytes]) -> None:
        if not (self.root / group).exists():
            self._run("snnewgroup", group)
        wire = (b"Newsgroups: %s\n%s\n" % (group.encode(), each.rstrip(b"\n")) for each in articles)
        self._run("snstore", given=b"".join(each.replace(b"\n.", b"\n..") + b".\n" for each in wire))

    def cancel(self, group: str, number: int) -> None:
        self._run("sncancel", f"{group}:{number}")

    def _run(self, name: str, *arguments: str, given: bytes = b"") -> None:
        given = given.replace(b"\n", b"\r\n")
        subprocess.run([program(name), *arguments], input=given, env=self.environment, check=True, capture_output=True)
