import ssl
from pathlib import Path

import pytest
import trustme

from engine.config import Config
from engine.errors import PardosaError
from engine.fetch import http
from tests.support.commands import crawl
from tests.support.sites import page
from tests.support.tls import certified


def test_a_missing_intermediate_is_named_and_trusted_on_top_of_the_systems(serve, indexed, tmp_path, monkeypatch):
    context, authority = certified(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    intermediate = trustme.CA().create_child_ca()
    leaf, incomplete = intermediate.issue_cert("127.0.0.1"), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    Path("leaf.pem").write_bytes(leaf.private_key_pem.bytes() + leaf.cert_chain_pems[0].bytes())
    incomplete.load_cert_chain("leaf.pem")
    sound, lacking = serve({"/": page("sound")}, tls=context), serve({"/": page("lacking")}, tls=incomplete)
    said = crawl(lacking.url, status=1).stderr
    assert "intermediate certificate" in said and "PARDOSA_CA" in said
    Path("issuer.crt").write_bytes(ssl.PEM_cert_to_DER_cert(intermediate.cert_pem.bytes().decode()))
    crawl(lacking.url, sound.url, PARDOSA_CA="issuer.crt")
    assert indexed().keys() == {sound.url, lacking.url}


@pytest.mark.parametrize(("content", "complaint"), [(None, "cannot read"), (b"", "holds no"), (b"words", "holds no")])
def test_a_file_without_certificates_is_an_error(content, complaint):
    if content is not None:
        Path("ca.pem").write_bytes(content)
    with pytest.raises(PardosaError, match=f"PARDOSA_CA: .*{complaint}"):
        http.trusting(Config(pardosa_ca="ca.pem"))
