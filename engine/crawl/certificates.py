"""Which certificates a crawl trusts: the system's, and those in PARDOSA_CA."""

import ssl
from pathlib import Path

from engine.config import Config
from engine.errors import PardosaError

_NO_ISSUER = "the server leaves out its intermediate certificate, or has an authority that this machine does not know"
# By OpenSSL's X509_V_ERR codes.
_UNTRUSTED = {
    **dict.fromkeys((2, 20, 21), _NO_ISSUER),
    18: "the server has signed its own certificate",
    19: "the server has an authority that this machine does not know",
}


def trusting(config: Config) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    # Python 3.13 refuses an authority without keyUsage, which browsers accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # An intermediate certificate is enough.
    if config.pardosa_ca:
        path = Path(config.pardosa_ca).expanduser()
        try:
            if b"-----BEGIN" in (data := path.read_bytes()):
                context.load_verify_locations(path)
            else:
                context.load_verify_locations(cadata=data)  # Authorities publish their intermediates as DER.
        except (ssl.SSLError, ValueError):
            raise PardosaError(f"PARDOSA_CA: {path} holds no certificate in PEM or DER form") from None
        except OSError as error:
            raise PardosaError(f"PARDOSA_CA: cannot read {path}: {error.strerror}") from None
    return context


def problem(error: Exception) -> str:
    if not isinstance(error, ssl.SSLCertVerificationError):
        return str(error)
    if cause := _UNTRUSTED.get(error.verify_code):
        return f"{cause}. To trust it, set PARDOSA_CA to a file that holds that certificate"
    return error.verify_message
