"""Start, stop or ask about the local search node."""

import argparse

from engine.commands._terminal import note
from engine.config import Config
from engine.index.node import LocalNode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["start", "stop", "status"])


def run(arguments: argparse.Namespace, config: Config) -> int:
    node = LocalNode(config, note)
    if arguments.action == "stop":
        print("The local node has stopped." if node.stop() else "The local node was not running.")
        return 0
    if arguments.action == "start":
        node.start()
    if running := node.running():
        print(f"The local node is running at http://127.0.0.1:{running.port} (process {running.process.pid}).")
        print(f"Its data and logs are in {node.folder.resolve()}")
        return 0
    print("The local node is not running.")
    return 1
