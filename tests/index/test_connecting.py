"""Reaching a cluster: addresses, certificates, and what is said when that fails."""

import hashlib
import ssl
import threading
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks.rig import free_port
from engine.config import Config, Secret
from engine.errors import PardosaError
from engine.index.cluster import ClusterDownError, ClusterError, connect
from tests.support.proxy import Relay
from tests.support.sites import Reply

PEM = serialization.Encoding.PEM


def cluster_at(*servers, **settings):
    return connect(Config(elasticsearch_servers=servers, **{f"elasticsearch_{k}": v for k, v in settings.items()}))


def certificate(name, key, issuer_key, extension):
    names = [x509.Name.from_rfc4514_string(f"CN={it}") for it in ("authority", name)]
    now, day = datetime.now(UTC), timedelta(days=1)
    return (
        x509.CertificateBuilder(*names, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(extension, critical=name == "authority")
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False)
        .sign(issuer_key, hashes.SHA256())
    )


@pytest.fixture
def secure(server_url, tmp_path):
    """The search server behind a certificate whose authority has no keyUsage."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca = certificate("authority", ca_key, ca_key, x509.BasicConstraints(ca=True, path_length=None))
    leaf = certificate("node", key, ca_key, x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]))
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "node.pem").write_bytes(secret + leaf.public_bytes(PEM) + ca.public_bytes(PEM))
    (tmp_path / "ca.pem").write_bytes(ca.public_bytes(PEM))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "node.pem")
    with Relay(server_url, context) as relay:
        relay.fingerprint = hashlib.sha256(ca.public_bytes(serialization.Encoding.DER)).digest().hex(":").upper()
        yield relay


def test_a_named_authority_needs_no_key_usage(secure, monkeypatch):
    stock = ssl.create_default_context

    def as_in_python_3_13(*arguments, **options):
        context = stock(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    assert "version" in cluster_at(secure.url, ca="ca.pem").request("GET", "/")
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    with pytest.raises(ClusterDownError, match="key usage"):
        cluster_at(secure.url).request("GET", "/")


def test_a_fingerprint_stands_in_for_the_authority(secure):
    assert "version" in cluster_at(secure.url, fingerprint=f"sha256 Fingerprint={secure.fingerprint}").request(
        "GET", "/"
    )
    with pytest.raises(ClusterDownError, match="ELASTICSEARCH_FINGERPRINT"):
        cluster_at(secure.url, fingerprint="ab" * 32).request("GET", "/")


def test_a_tls_port_given_without_https_is_told_so(secure):
    with pytest.raises(ClusterDownError, match=f"write {secure.url}"):
        cluster_at(secure.url.removeprefix("https://")).request("GET", "/")


def test_a_cloud_id_names_the_server():
    cloud_id = "library:" + b64encode(b"cloud.example:9243$abc$def").decode()
    assert cluster_at(cloud_id=cloud_id).servers == ["https://abc.cloud.example:9243"]


@pytest.mark.parametrize(
    ("servers", "settings", "cause"),
    [
        ((), {"cloud_id": "library"}, "not a Cloud ID"),
        (("127.0.0.1:1",), {"cloud_id": "a:b"}, "not both"),
        (("127.0.0.1:1",), {"fingerprint": "ab" * 32}, "starts with https"),
        (("https://127.0.0.1:1",), {"fingerprint": "ab"}, "64 hexadecimal"),
        (("https://127.0.0.1:1",), {"ca": "absent.pem"}, "cannot read absent.pem"),
        (("https://127.0.0.1:1",), {"ca": __file__}, "no certificate"),
    ],
)
def test_a_mistaken_setting(servers, settings, cause):
    with pytest.raises(PardosaError, match=cause):
        cluster_at(*servers, **settings)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('{"Message": "User: anonymous is not authorized"}', "User: anonymous is not authorized"),
        ('{"message": "Bad header. Authorization=ApiKey hunter2"}', "Bad header. Authorization=ApiKey ..."),
        ("<html><h1>Blocked\n by policy</h1></html>", "Blocked by policy"),
    ],
)
def test_a_gateway_s_refusal_gives_its_reason_and_no_secret(serve, body, reason):
    gateway = serve({"/": Reply(body, status=403)})
    with pytest.raises(ClusterError) as refusal:
        cluster_at(gateway.origin, api_key=Secret("hunter2")).request("GET", "/")
    assert str(refusal.value).endswith(f"answered 403: {reason}")


def test_a_hung_server_is_left_after_the_request_s_timeout_and_each_attempt_is_checked(server_url):
    released, attempts = threading.Event(), []
    with Relay(server_url) as hung:
        hung.fault = lambda path, body: released.wait(60) and "refuse"
        with pytest.raises(ClusterDownError, match="timed out"):
            cluster_at(hung.url).request("GET", "/", timeout=0.1)
        cluster = cluster_at(f"127.0.0.1:{free_port()}", hung.url, server_url, server_url)
        for so_far in (3, 4):
            assert "version" in cluster.request("GET", "/", timeout=2, before_sending=lambda: attempts.append(1))
            assert len(attempts) == so_far
        released.set()
