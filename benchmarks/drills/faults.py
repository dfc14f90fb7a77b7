"""Each fault strikes, lasts, and is undone. `chance`, from 0 to 1, decides how long or how hard."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from benchmarks.drills.parts import Disk, Worker, kill
from benchmarks.postgres import Postgres
from engine.index.cluster import Cluster, ClusterError
from engine.index.node import LocalNode

LEASE_SECONDS = 6.0


class Fault(NamedTuple):
    name: str
    target: object  # Faults overlap, but not on one target.
    weight: float
    happen: Callable[[float], None]


def of_worker(worker: Worker, weight: float) -> list[Fault]:
    def kill_worker(_: float) -> None:
        worker.kill()
        time.sleep(0.2)

    def freeze(chance: float) -> None:
        process = worker.process
        process.send_signal(signal.SIGSTOP)
        time.sleep(1.5 * LEASE_SECONDS * chance)  # A third outlast the lease.
        process.send_signal(signal.SIGCONT)

    return [Fault("crawler killed", worker, weight, kill_worker), Fault("crawler frozen", worker, weight, freeze)]


def of_postgres(server: Postgres, weight: float) -> list[Fault]:
    def restart(mode: str, chance: float) -> None:
        server.stop(mode)
        time.sleep(LEASE_SECONDS * chance**2)
        server.start()

    modes = {"restarted": "fast", "crashed": "immediate"}
    return [Fault(f"PostgreSQL {name}", server, weight, partial(restart, mode)) for name, mode in modes.items()]


def of_node(node: LocalNode, target: object, weight: float, *, restart: bool) -> Fault:
    def kill_node(_: float) -> None:
        while not kill(node):  # The crawler is still to start it again.
            time.sleep(0.2)
        if restart:
            node.start()

    return Fault("search node killed", target, weight, kill_node)


def of_index(cluster: Cluster, weight: float) -> Fault:
    def set_block(value: bool | None) -> None:
        for _ in range(600):
            with suppress(ClusterError):
                cluster.request("PUT", f"/{cluster.index}*/_settings", {"index.blocks.read_only_allow_delete": value})
                return
            time.sleep(0.3)
        raise TimeoutError("the cluster has stayed away")

    def block(chance: float) -> None:
        set_block(True)
        time.sleep(0.5 + 3 * chance)
        set_block(None)

    return Fault("disk-full write block", cluster, weight, block)


def of_disk(disk: Disk, worker: Worker, weight: float) -> Fault:
    def fill(chance: float) -> None:
        with disk.full(worker):
            time.sleep(2 + 4 * chance)

    return Fault(f"state's disk full{'' if disk.is_real else ' (file size limit)'}", disk, weight, fill)
