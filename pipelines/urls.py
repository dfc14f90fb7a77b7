"""URL identity. `resolve` gives what a browser would request; `identity` decides which of those are one page."""

import re
from functools import lru_cache
from hashlib import blake2b
from urllib.parse import quote

from ada_url import join_url

WEB = ("http://", "https://")
# Each of these has a download handler, in the file of its name in engine/fetch/protocols.
OTHER_PORTS = {"ftp": 21, "gopher": 70, "nntp": 119}
SCHEMES = (*WEB, *(f"{name}://" for name in OTHER_PORTS))
_DEFAULT_PORTS = {"http": 80, "https": 443} | OTHER_PORTS

_TRACKING = r"utm_\w+|gclid|gclsrc|gbraid|wbraid|dclid|fbclid|msclkid|yclid|igshid|mc_[ce]id|_ga|_gl|_hsenc|_hsmi"
_SESSION = r"phpsessid|jsessionid|aspsessionid\w*|cfid|cftoken|oscsid|zenid"
_NOISE_PARAMETER = re.compile(rf"(?:{_TRACKING}|{_SESSION})(?:=|$)", re.IGNORECASE)
_PATH_SESSION = re.compile(r";jsessionid=[^/;?]*", re.IGNORECASE)
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_OTHER = re.compile(r"(\w+)://(?:[^/?]*@)?([^/?:@]+|\[[^/\]]+\])(?::(\d{0,5}))?((?:[/?].*)?)")
_SAYS_NOTHING = re.compile(r";type=[aid]$|(?<=^gopher:)/1/?$")
_GOPHER_TYPE = re.compile(r"/(?:[^*]/?)?")


def resolve(base: str, reference: str, encoding: str = "utf-8") -> str | None:
    """The absolute URL by the WHATWG rules, less fragment and login. None if it is invalid or not crawlable."""
    if encoding != "utf-8" and not reference.isascii():
        reference = _encode_query(reference, encoding)
    try:
        url = join_url(base, reference).partition("#")[0]
    except ValueError:
        return None
    if not url.startswith(WEB):
        return _beyond_the_web(url)
    if "@" in url:
        scheme, _, authority, rest = url.split("/", 3)
        return f"{scheme}//{authority.rpartition('@')[2]}/{rest}"
    return url


def normalise(url: str) -> str | None:
    return resolve("about:blank", url)


def from_typed(text: str) -> str | None:
    """A URL as people type it: a missing scheme means https."""
    text = text.strip()
    return normalise(text if has_scheme(text) else f"https://{text.removeprefix('//')}")


def has_scheme(text: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]*:(?!\d+(?:[/?#]|$))", text.strip()))


def identity(url: str) -> str:
    """A resolved URL without session and tracking parameters, and with one spelling of each escape."""
    if "%" in url:
        url = _ESCAPE.sub(_plain_escape, url)
    if "?" not in url and ";" not in url:
        return url
    path, mark, query = url.partition("?")
    if ";" in path:
        path = _PATH_SESSION.sub("", path)
    kept = [pair for pair in query.split("&") if not _NOISE_PARAMETER.match(pair)]
    return f"{path}{mark}{'&'.join(kept)}" if kept else path


def document_id(url: str) -> str:
    return _digest(url).hex()


@lru_cache(maxsize=32_768)
def key(url: str) -> int:
    """The URL's number in the crawl state: the first 63 bits of its document id."""
    return int.from_bytes(_digest(url)) >> 65


def scheme(url: str) -> str:
    return url.partition(":")[0]


def authority(url: str) -> str:
    """The host, with the port unless it is the scheme's default."""
    return url.split("/", 3)[2]


def origin(url: str) -> str:
    return url[: url.index("/", url.index("//") + 2)]


def host(url: str) -> str:
    return host_and_port(url)[0]


def host_and_port(url: str) -> tuple[str, int]:
    name, colon, port = authority(url).rpartition(":")
    if colon and port.isdigit():
        return name, int(port)
    return authority(url), _DEFAULT_PORTS[scheme(url)]


def path_and_query(url: str) -> str:
    return url[len(origin(url)) :]


def place(url: str) -> str:
    """The host and the path on it, which is what folders and bans go by. A Gopher item's type is no part of that."""
    name, mark, rest = url.partition("://")
    if name == "gopher":
        return _GOPHER_TYPE.sub("/", rest, count=1)
    return rest if mark else url


def _digest(url: str) -> bytes:
    return blake2b(identity(url).encode(), digest_size=16).digest()


def _beyond_the_web(url: str) -> str | None:
    """WHATWG leaves the hosts and ports of other schemes as they were typed. They get the rules of http's."""
    parts = _OTHER.fullmatch(re.sub(r"^news://", "nntp://", url))
    if not parts or parts[1] not in OTHER_PORTS or int(parts[3] or 0) > 65535:
        return None
    name, machine, port, path = parts.groups()
    if not (site := normalise(f"http://{machine}/")):
        return None
    port = "" if not port or int(port) == OTHER_PORTS[name] else f":{int(port)}"
    path = _SAYS_NOTHING.sub("", f"{name}:{path}").partition(":")[2].removeprefix("/")
    return f"{name}://{authority(site)}{port}/{path}"


def _encode_query(reference: str, encoding: str) -> str:
    # Browsers send the query, and only the query, in the page's own encoding.
    path, mark, query = reference.partition("#")[0].partition("?")
    if encoding.startswith("utf"):
        return reference
    return path + mark + re.sub(r"[^\x00-\x7f]", lambda m: quote(m[0].encode(encoding, "xmlcharrefreplace")), query)


def _plain_escape(match: re.Match[str]) -> str:
    character = chr(int(match[0][1:], 16))
    return character if _UNRESERVED.match(character) else match[0].upper()
