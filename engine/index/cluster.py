"""JSON over HTTP to Elasticsearch or OpenSearch. Every failure is a `ClusterError` whose message holds no secret."""

from base64 import b64encode
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
import urllib3

from engine.config import Config
from engine.errors import PardosaError
from engine.index.home import NodeHome

Json = dict[str, Any]
_CONNECT_SECONDS = 5.0
_UNREADY = (502, 503, 504)


class ClusterError(PardosaError):
    def __init__(self, message: str, status: int | None = None, kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind  # The server's name for the error, such as index_not_found_exception.


class ClusterDownError(ClusterError):
    """No server answered, or the one that did is overloaded. The same request may work later."""


class Cluster:
    """Safe to share between threads."""

    def __init__(self, config: Config, servers: Sequence[str]) -> None:
        addresses = [_parse(server) for server in servers]
        self.index = config.elasticsearch_index
        self.shards, self.replicas = config.elasticsearch_shards, config.elasticsearch_replicas
        self.servers = [address._replace(auth=None).url.rstrip("/") for address in addresses]
        self._headers = authorization(config, addresses[0].auth) if config.elasticsearch_servers else {}
        if config.elasticsearch_ca and not Path(config.elasticsearch_ca).is_file():
            raise PardosaError(f"ELASTICSEARCH_CA: there is no file {config.elasticsearch_ca}")
        timeout = config.elasticsearch_timeout
        self._pool = urllib3.PoolManager(
            maxsize=32,
            retries=False,
            ca_certs=config.elasticsearch_ca,
            timeout=urllib3.Timeout(connect=min(timeout, _CONNECT_SECONDS), read=timeout),
        )
        self._preferred = 0

    def request(
        self,
        method: str,
        path: str,
        body: Json | bytes | None = None,
        *,
        allow: Container[int] = (),
        before_sending: Callable[[], None] = lambda: None,
    ) -> Json:
        """A bytes body is newline-delimited JSON. Statuses in `allow` are returned like a success."""
        kind = "application/x-ndjson" if isinstance(body, bytes) else "application/json"
        payload = msgspec.json.encode(body) if isinstance(body, dict) else body
        server, response = self._send(method, path, payload, {**self._headers, "content-type": kind}, before_sending)
        try:
            reply = msgspec.json.decode(response.data or b"{}", type=dict)
        except msgspec.DecodeError:
            if response.status < 400:
                raise ClusterError(f"{server} is not Elasticsearch or OpenSearch") from None
            reply = {}
        if response.status < 300 or response.status in allow:
            return reply
        raise _refusal(server, response.status, reply.get("error"))

    def _send(
        self, method: str, path: str, payload: bytes | None, headers: dict[str, str], before_sending: Callable[[], None]
    ) -> tuple[str, urllib3.BaseHTTPResponse]:
        """The server that last answered is asked first. One that is away or unready passes the request to the next."""
        first, faults, unready = self._preferred, [], None
        for turn in range(len(self.servers)):
            number = (first + turn) % len(self.servers)
            server = self.servers[number]
            before_sending()
            try:
                response = self._pool.request(method, server + path, body=payload, headers=headers)
            except urllib3.exceptions.HTTPError as error:
                faults.append(f"{server} ({cause_of(error)})")
                continue
            if response.status not in _UNREADY:
                self._preferred = number
                return server, response
            unready = server, response
        if unready:
            return unready
        raise ClusterDownError(f"cannot reach the search cluster at {', '.join(faults)}")


def connect(config: Config, say: Callable[[str], None] = lambda _: None) -> Cluster:
    """The configured cluster, or else the local node, which is started if need be. `say` hears of slow steps."""
    if config.elasticsearch_servers:
        return Cluster(config, config.elasticsearch_servers)
    home = NodeHome(config)
    if not home.is_ready():
        from engine.index.node import LocalNode  # Its imports would slow every search.

        LocalNode(config, say).start()
    return Cluster(config, [home.url])


def describe(error: Any) -> tuple[str, str]:
    """The type and the deepest reason of an error object in a reply."""
    if not isinstance(error, dict):
        return "", str(error or "no reason given")
    cause = (error.get("root_cause") or [error])[0]
    while cause.get("caused_by"):
        cause = cause["caused_by"]
    return str(error.get("type", "")), str(cause.get("reason"))


def _refusal(server: str, status: int, error: Any) -> ClusterError:
    kind, reason = describe(error)
    if status == 401:
        reason = "check ELASTICSEARCH_USERNAME and ELASTICSEARCH_PASSWORD, or ELASTICSEARCH_API_KEY"
    fault = ClusterDownError if status in (429, *_UNREADY) else ClusterError
    return fault(f"the search cluster at {server} answered {status}: {reason}", status, kind)


def _parse(server: str) -> urllib3.util.Url:
    try:
        address = urllib3.util.parse_url(server if "://" in server else f"http://{server}")
    except ValueError:
        address = urllib3.util.Url()
    if address.scheme not in ("http", "https") or not address.host:
        raise PardosaError("ELASTICSEARCH_SERVERS takes URLs such as https://search.example.org:9200")
    return address


def authorization(config: Config, login_in_url: str | None) -> dict[str, str]:
    if config.elasticsearch_api_key:
        key = config.elasticsearch_api_key.text.strip()
        return {"authorization": f"ApiKey {b64encode(key.encode()).decode() if ':' in key else key}"}
    login = login_in_url and unquote(login_in_url)
    if config.elasticsearch_username:
        password = config.elasticsearch_password
        login = f"{config.elasticsearch_username}:{password.text if password else ''}"
    return {"authorization": f"Basic {b64encode(login.encode()).decode()}"} if login else {}


def cause_of(error: BaseException) -> str:
    if isinstance(error, urllib3.exceptions.SSLError):
        detail = getattr(error.args[0], "verify_message", None)
        return f"bad certificate: {detail}; see ELASTICSEARCH_CA" if detail else f"TLS failed: {error}"
    if isinstance(error.__cause__, OSError) and error.__cause__.strerror:
        return error.__cause__.strerror.lower()
    return "timed out" if isinstance(error, urllib3.exceptions.TimeoutError) else "the connection dropped"
