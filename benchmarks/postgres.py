"""A PostgreSQL server of one's own on loopback, for tests and drills."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.rig import free_port
from engine.index import account

INSTALL = "PostgreSQL is not installed: run .ci/steps/scale, or apt-get install postgresql"
_SETTINGS = "-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c shared_buffers=512MB -c max_wal_size=4GB"


def programs() -> Path | None:
    debian = max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    found = debian or shutil.which("pg_ctl")
    return Path(found).resolve().parent if found else None


class Postgres:
    """It refuses to run as root, so root hands it to `nobody`."""

    def __init__(self, settings: str = "") -> None:
        if not (found := programs()):
            raise SystemExit(INSTALL)
        self.programs = found
        self.folder = Path(tempfile.mkdtemp(prefix="pardosa-postgres-"))
        self.port = free_port()
        self.url = f"postgresql://pardosa:p%40ssw0rd@127.0.0.1:{self.port}/postgres"
        self._settings = f"{_SETTINGS} -p {self.port} {settings}"

    def __enter__(self) -> "Postgres":
        (self.folder / "password").write_text("p@ssw0rd")
        account.hand_over(self.folder)
        login = ("--username=pardosa", "--pwfile=password", "--auth=scram-sha-256")
        self._run("initdb", "--no-sync", "--encoding=UTF8", "--locale=C", *login)
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        if (self.folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def start(self) -> None:
        self._run("pg_ctl", "start", "--log=log", f"--options={self._settings}")

    def stop(self, mode: str = "fast") -> None:
        """The mode `immediate` is a crash."""
        self._run("pg_ctl", "stop", f"--mode={mode}")

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self.programs / program), "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **account.process_options())
