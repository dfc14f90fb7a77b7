"""JSON over HTTP to Elasticsearch or OpenSearch. Every failure is a `ClusterError` whose message holds no secret.

This uses the transport of the `elasticsearch` package. Its client refuses Elasticsearch 8 and OpenSearch.
"""

import logging
import re
import ssl
from base64 import b64encode
from collections.abc import Callable, Container, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import unquote

import elastic_transport as elastic
import msgspec
import urllib3
from elastic_transport.client_utils import parse_cloud_id, url_to_node_config

from engine.config import Config
from engine.errors import PardosaError
from engine.index.home import NodeHome

Json = dict[str, Any]
_CONNECT_SECONDS = 5.0
_CONNECTIONS = 256  # For each server. A request beyond these waits for one.
_UNREADY = (502, 503, 504)
_DROPPED = "the connection dropped"
_LONGEST_REASON = 300

logging.getLogger("elastic_transport").setLevel(logging.ERROR)  # It logs a traceback for each fail-over.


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
        self._headers = {} if config.uses_local_node else authorization(config, addresses[0].auth)
        self._timeout = config.elasticsearch_timeout
        self._is_local = config.uses_local_node
        self._names = {_node_config(config, server): server for server in self.servers}
        self._transport = elastic.Transport(
            list(self._names),
            node_class=_Node,
            node_selector_class=_LongestAlive,
            randomize_nodes_in_pool=False,
            max_retries=len(self._names) - 1,
            retry_on_status=_UNREADY,
            retry_on_timeout=True,
            meta_header=False,
        )
        self._transport.serializers = _Bytes()

    def request(
        self,
        method: str,
        path: str,
        body: Json | bytes | None = None,
        *,
        allow: Container[int] = (),
        before_sending: Callable[[], None] = lambda: None,
        timeout: float | None = None,
    ) -> Json:
        """A bytes body is newline-delimited JSON. Statuses in `allow` are returned like a success.

        `before_sending` is called, and `timeout` seconds are allowed, for each server that is tried.
        """
        kind = "application/x-ndjson" if isinstance(body, bytes) else "application/json"
        _call.set(call := _Call(before_sending, {}))
        try:
            meta, data = self._transport.perform_request(
                method,
                path,
                body=msgspec.json.encode(body) if isinstance(body, dict) else body,
                headers={**self._headers, "content-type": kind},
                request_timeout=timeout or self._timeout,
            )
        except elastic.TransportError:
            faults = ", ".join(self._fault(node, cause) for node, cause in call.faults.items())
            raise ClusterDownError(f"cannot reach the search cluster at {faults}") from None
        server = self._names[meta.node]
        try:
            reply = msgspec.json.decode(data or b"{}", type=dict)
        except (msgspec.DecodeError, UnicodeDecodeError):
            if meta.status < 400:
                raise ClusterError(f"{server} is not Elasticsearch or OpenSearch") from None
            reply = {"error": " ".join(re.sub("<[^<>]*>", " ", data[:4096].decode(errors="replace")).split())}
        if meta.status < 300 or meta.status in allow:
            return reply
        raise self._refusal(server, meta.status, reply)

    def _fault(self, node: elastic.NodeConfig, cause: str) -> str:
        if cause == _DROPPED and node.scheme == "http" and not self._is_local:
            cause += f". A port that expects TLS does that: if so, write https{self._names[node].removeprefix('http')}"
        return f"{self._names[node]} ({cause})"

    def _refusal(self, server: str, status: int, reply: Json) -> ClusterError:
        # Amazon's gateway has a `Message` or a `message` in place of `error`, and may quote the login in it.
        kind, reason = describe(reply.get("error") or reply.get("Message") or reply.get("message"))
        for header in self._headers.values():
            reason = reason.replace(header.partition(" ")[2], "...")
        if not kind:
            reason = reason[:_LONGEST_REASON]
        if status == 401:
            reason = "check ELASTICSEARCH_USERNAME and ELASTICSEARCH_PASSWORD, or ELASTICSEARCH_API_KEY"
        fault = ClusterDownError if status in (429, *_UNREADY) else ClusterError
        return fault(f"the search cluster at {server} answered {status}: {reason}", status, kind)


class _Call(NamedTuple):
    before_sending: Callable[[], None]
    faults: dict[elastic.NodeConfig, str]


_call: ContextVar[_Call] = ContextVar("call")  # The transport has no way to pass this to its nodes.


class _Node(elastic.Urllib3HttpNode):
    def __init__(self, config: elastic.NodeConfig) -> None:
        super().__init__(config)
        if isinstance(self.pool, urllib3.HTTPSConnectionPool):
            self.pool.ca_certs = None  # Or certifi's authorities would be trusted beside the chosen ones.

    def perform_request(self, *arguments: Any, **options: Any) -> Any:
        call = _call.get()
        call.before_sending()
        if self.pool:  # There is none until a fingerprint has been checked, which takes a plain number of seconds.
            seconds = options["request_timeout"]
            options["request_timeout"] = urllib3.Timeout(connect=min(seconds, _CONNECT_SECONDS), read=seconds)
        try:
            return super().perform_request(*arguments, **options)
        except elastic.TransportError as error:
            call.faults[self.config] = cause_of(error.__cause__ or error)
            raise


class _LongestAlive(elastic.NodeSelector):
    """Taking turns would make a request wait for a hung server each time that it is given another chance."""

    def select(self, nodes: Sequence[elastic.BaseNode]) -> elastic.BaseNode:
        return nodes[0]


class _Bytes(elastic.SerializerCollection):
    """msgspec does the JSON, and a gateway's error page may be of any type."""

    def dumps(self, data: Any, mimetype: str | None = None) -> Any:
        return data

    def loads(self, data: bytes, mimetype: str | None = None) -> bytes:
        return data


def connect(config: Config, say: Callable[[str], None] = lambda _: None) -> Cluster:
    """The configured cluster, or else the local node, which is started if need be. `say` hears of slow steps."""
    if not config.uses_local_node:
        return Cluster(config, _configured_servers(config))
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


def _configured_servers(config: Config) -> Sequence[str]:
    if not config.elasticsearch_cloud_id:
        return config.elasticsearch_servers
    if config.elasticsearch_servers:
        raise PardosaError("set ELASTICSEARCH_SERVERS or ELASTICSEARCH_CLOUD_ID, not both")
    try:
        address = parse_cloud_id(config.elasticsearch_cloud_id.strip()).es_address
    except ValueError:
        address = None
    if not address:
        raise PardosaError("ELASTICSEARCH_CLOUD_ID is not a Cloud ID. Copy the whole of it, with its name and colon")
    return ["https://{}:{}".format(*address)]


def _parse(server: str) -> urllib3.util.Url:
    try:
        address = urllib3.util.parse_url(server if "://" in server else f"http://{server}")
    except ValueError:
        address = urllib3.util.Url()
    if address.scheme not in ("http", "https") or not address.host:
        raise PardosaError("ELASTICSEARCH_SERVERS takes URLs such as https://search.example.org:9200")
    return address


def _node_config(config: Config, server: str) -> elastic.NodeConfig:
    node = url_to_node_config(server, use_default_ports_for_scheme=True).replace(connections_per_node=_CONNECTIONS)
    if not config.elasticsearch_fingerprint or config.uses_local_node:
        return node.replace(ssl_context=tls_context(config)) if node.scheme == "https" else node
    if node.scheme != "https":
        raise PardosaError(f"ELASTICSEARCH_FINGERPRINT needs a server that starts with https://, not {server}")
    fingerprint = re.sub(r"[\s:]", "", config.elasticsearch_fingerprint.rpartition("=")[2])  # As openssl prints it.
    if not re.fullmatch("[0-9a-fA-F]{64}", fingerprint):
        raise PardosaError("ELASTICSEARCH_FINGERPRINT takes a certificate's SHA-256: 64 hexadecimal digits")
    return node.replace(ssl_assert_fingerprint=fingerprint)


def tls_context(config: Config) -> ssl.SSLContext:
    """Trusts ELASTICSEARCH_CA alone, or else the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=config.elasticsearch_ca or None)
    except ssl.SSLError:
        raise PardosaError(f"ELASTICSEARCH_CA: {config.elasticsearch_ca} holds no certificate in PEM format") from None
    except OSError as error:
        raise PardosaError(f"ELASTICSEARCH_CA: cannot read {config.elasticsearch_ca}: {error.strerror}") from None
    if config.elasticsearch_ca:
        # From Python 3.13 on, this flag refuses a CA without keyUsage, as Elasticsearch made them until 2025.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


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
    if isinstance(error, elastic.TlsError):
        return "bad certificate: none that it shows has the ELASTICSEARCH_FINGERPRINT"
    if isinstance(error, urllib3.exceptions.SSLError | ssl.SSLError):
        detail = getattr(error.args[0], "verify_message", None)
        return f"bad certificate: {detail}; see ELASTICSEARCH_CA" if detail else f"TLS failed: {error}"
    cause = error if isinstance(error, OSError) else error.__cause__
    if isinstance(cause, OSError) and cause.strerror and not isinstance(cause, ConnectionResetError | BrokenPipeError):
        return cause.strerror.lower()
    return "timed out" if isinstance(error, urllib3.exceptions.TimeoutError | TimeoutError) else _DROPPED
