"""Serves the docweb, Debian's manuals as sites on loopback, for the length of a benchmark. It needs nginx."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.rig import free_port
from pipelines import urls

# Where a plain `docweb serve` unpacks its packages. What is there need not be downloaded again.
UNPACKED = Path(tempfile.gettempdir(), "docweb")


class Docweb(NamedTuple):
    seeds: list[str]
    seeds_file: Path
    access_log: Path  # Lines of: time, server address, status, bytes, request line.


@contextmanager
def served(shared: Path, *, sites: Path | None = None, copies: int = 1) -> Iterator[Docweb]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)  # Under root, nginx reads as nobody.
        for site in UNPACKED.glob("*/usr"):
            (folder / site.parent.name).symlink_to(site.parent)
        program = [sys.executable, str(shared / "docweb" / "docweb")]
        options = ["--dir", name, "--port", str(free_port()), "--copies", str(copies)]
        options += ["--sites", str(sites)] if sites else []
        listed = subprocess.check_output([*program, "seeds", *options], text=True)
        web = Docweb(listed.split(), folder / "seeds.txt", folder / "access.log")
        web.seeds_file.write_text(listed)
        with subprocess.Popen([*program, "serve", *options]) as server:
            try:
                while not _listens(web.seeds[-1]):
                    if server.poll() is not None:
                        sys.exit("The docweb did not start. It needs: apt-get install nginx-light")
                    time.sleep(0.1)
                yield web
            finally:
                server.terminate()


def _listens(url: str) -> bool:
    with suppress(OSError), socket.create_connection(urls.host_and_port(url)):
        return True
    return False
