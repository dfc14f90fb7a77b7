"""The things that a drill breaks: crawlers, the nodes of a cluster, and the disk under the state."""

import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.rig import free_port
from engine.config import Config, as_environment
from engine.index.node import LocalNode


class Worker:
    """`pardosa crawl`, started again after each failure, as a service manager would."""

    def __init__(self, config: Config, seeds: Path, log: Path) -> None:
        self._command = [sys.executable, "-P", "-m", "engine.commands", "crawl", str(seeds)]
        self._config = config
        self.log = log
        self.gave_up: list[str] = []  # Its last words, each time it ended by itself with an error.
        self._start()

    def has_finished(self) -> bool:
        if status := self.process.poll():
            if status > 0:
                self.gave_up.append(self.log.read_text().splitlines()[-1])
            self._start()
        return status == 0

    def kill(self) -> None:
        self.process.kill()

    def _start(self) -> None:
        with self.log.open("a") as output:
            environment = as_environment(self._config)
            self.process = subprocess.Popen(
                self._command, env=environment, cwd=self.log.parent, stdout=output, stderr=output
            )


class ClusterNode(LocalNode):
    def __init__(self, home: Path, name: str, transport: int, all_transports: list[int]) -> None:
        super().__init__(Config(pardosa_home=str(home), pardosa_node_port=free_port()), lambda _: None)
        home.mkdir()
        self.name_file.write_text(name)
        self._joining: dict[str, object] = {
            "node.name": f"node-{transport}",
            "transport.port": transport,
            "discovery.seed_hosts": [f"127.0.0.1:{port}" for port in all_transports],
            "cluster.initial_cluster_manager_nodes": [f"node-{port}" for port in all_transports],
        }

    def settings(self, folder: Path) -> dict[str, object]:
        return {name: it for name, it in super().settings(folder).items() if name != "discovery.type"} | self._joining

    def owns(self, port: int) -> bool:
        return port == self.port  # The nodes of one cluster share its name.


@contextmanager
def two_nodes(folder: Path) -> Iterator[list[ClusterNode]]:
    ports = [free_port(), free_port()]
    nodes = [ClusterNode(folder / f"node-{port}", folder.name, port, ports) for port in ports]
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(ClusterNode.start, nodes))
        yield nodes
    finally:
        for node in nodes:
            kill(node)


def kill(node: LocalNode) -> bool:
    with suppress(psutil.NoSuchProcess):
        if running := node.running():
            running.process.kill()
            with suppress(psutil.TimeoutExpired):  # Only its parent can clear it away.
                running.process.wait(1)
            return True
    return False


class Disk:
    """A small file system of the state's own. Without the right to mount one, a limit on file size stands in."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __enter__(self) -> "Disk":
        self._folder.mkdir(parents=True)
        mount = ["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", str(self._folder)]
        self.is_real = subprocess.run(mount, capture_output=True, check=False).returncode == 0
        return self

    def __exit__(self, *error: object) -> None:
        if self.is_real:
            subprocess.run(["umount", "--lazy", self._folder], check=True)

    @contextmanager
    def full(self, worker: Worker) -> Iterator[None]:
        filler, pid = self._folder / "filler", worker.process.pid
        if self.is_real:
            with filler.open("wb") as file:
                while free := shutil.disk_usage(self._folder).free:
                    with suppress(OSError):
                        os.posix_fallocate(file.fileno(), filler.stat().st_size, free)
        else:
            _limit_files(pid, worker.log.stat().st_size + 4096)
        try:
            yield
        finally:
            filler.unlink() if self.is_real else _limit_files(pid, resource.RLIM_INFINITY)


def _limit_files(pid: int, size: int) -> None:
    with suppress(ProcessLookupError):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
