"""The verbs for the servers beside Pardosa: the local node, and Kibana."""

import argparse

from msgspec.structs import replace

from engine.commands.terminal import note, plain
from engine.config import Config
from engine.index import kibana
from engine.index.home import NodeHome
from engine.index.node import LocalNode

_ANSWER_SECONDS = 5.0


def node_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["start", "stop", "status"])


def run_node(arguments: argparse.Namespace, config: Config) -> int:
    node = LocalNode(config, note)
    if arguments.action == "stop":
        print("The local node has stopped." if node.stop() else "The local node was not running.")
        return 0
    if arguments.action == "start":
        node.start()
    if not (running := node.running()):
        print("The local node is not running." + f" Its log is {node.log_file}" * node.log_file.exists())
        return 1
    where = f"http://127.0.0.1:{running.port} (process {running.process.pid})"
    at_its_port = NodeHome(replace(config, pardosa_node_port=running.port))
    if answers := at_its_port.name_on_port(_ANSWER_SECONDS) == node.name_file.read_text():
        print(f"The local node is running at {where}.")
    else:
        print(f"The local node at {where} is not answering: it is starting, or has hung and will be restarted.")
    if not running.supervisor:
        print("It has no supervisor to guard and watch it until the next command, such as `pardosa node start`.")
    print(f"Its data and logs are in {node.folder.resolve()}")
    print(f"Its starts and stops, with their causes, are in {node.log_file}")
    return 0 if answers else 1


def kibana_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help="such as http://localhost:5601, or with /s/NAME for a space")


def run_kibana(arguments: argparse.Namespace, config: Config) -> int:
    print(plain(f"Loaded. The dashboard is at {kibana.load(config, arguments.url)}"))
    return 0
