"""Which node belongs to this PARDOSA_HOME. A server counts as ours only if it bears this home's random name."""

import json
from http.client import HTTPConnection, HTTPException

from engine.config import Config


class NodeHome:
    def __init__(self, config: Config) -> None:
        self.port = config.pardosa_node_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.home = config.home
        self.folder = self.home / "node"
        self.name_file = self.home / "node.name"
        self.ready_file = self.home / "node.guarded"  # Written last, so a half-started node is never used.

    def is_ready(self) -> bool:
        return self.ready_file.exists() and self.name_on_port() == self.name_file.read_text()

    def name_on_port(self, timeout: float = 10) -> str | None:
        """The cluster name of what listens on the port: None if nothing does, empty if it has no such name."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=timeout)
        try:
            connection.request("GET", "/")
            return str(json.loads(connection.getresponse().read(65_536))["cluster_name"])
        except ConnectionRefusedError:
            return None
        except (OSError, HTTPException, ValueError, LookupError, TypeError):
            return ""
        finally:
            connection.close()
