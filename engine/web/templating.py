"""Pages from templates, with everything escaped."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from hashlib import blake2b
from pathlib import Path
from urllib.parse import unquote, urlencode

import jinja2
import msgspec
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from engine.plurals import counted
from engine.query.filters import CONTENT_TYPES
from engine.search.messages import Span
from engine.web.site import site_of
from pipelines import urls

STATIC = Path(__file__).parent / "static"


def page(request: Request, name: str, status: int = 200, **values: object) -> HTMLResponse:
    site = site_of(request)

    def link(path: str, **parameters: object) -> str:
        query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")}, doseq=True)
        return f"{site.root}{path}{'?' * bool(query)}{query}"

    shared = {
        "site_name": site.config.pardosa_site_name,
        "here": request.scope["path"].removeprefix(site.root),
        "session": site.access.session(request),
        "link": link,
        "asset": lambda name: link(f"/static/{name}", v=_fingerprint(name)),
    }
    return HTMLResponse(templates.get_template(name).render(shared | values), status)


def json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


@cache
def _fingerprint(name: str) -> str:
    """A changed file gets a new address, so browsers may keep each for good."""
    return blake2b((STATIC / name).read_bytes(), digest_size=5).hexdigest()


def shown(value: object) -> object:
    """Applied to everything that a template prints."""
    return _UNSHOWN.sub(" ", value) if type(value) is str else "" if value is None else value


def marked(text: str, spans: Iterable[Span]) -> Markup:
    text, parts, done = _UNSHOWN.sub(" ", text), [], 0
    for start, end in spans:
        parts += [escape(text[done:start]), Markup("<mark>%s</mark>") % text[start:end]]
        done = end
    return Markup().join([*parts, text[done:]])


def marked_lines(text: str, spans: Iterable[Span]) -> list[Markup]:
    """A phrase may run over the end of a line, and its mark must not."""
    pieces = (piece.span() for start, end in spans for piece in _LINE.finditer(text, start, end))
    return [line for line in marked(text, pieces).split("\n") if line]


def is_linkable(url: str) -> bool:
    """Only schemes that the crawler fetches, so never `javascript:` or `data:`."""
    return url.startswith(urls.SCHEMES)


def readable(url: str) -> str:
    """Letters of any script are spelt out. Other escapes stay, so the address still means the same."""
    return re.sub(r"(?:%[89A-Fa-f][0-9A-Fa-f])+", _spelt_out, url)


def _spelt_out(escapes: re.Match[str]) -> str:
    text = unquote(escapes[0])
    return text if text.isprintable() and "\ufffd" not in text else escapes[0]


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}"


def size(count: int) -> str:
    if count < 1000:
        return counted(count, "byte")
    return f"{count / 1000:.0f} kB" if count < 999_500 else f"{count / 1e6:,.1f} MB"


def day(value: str | float | datetime) -> str:
    when = _in_utc(value)
    return f"{when.day} {when:%b %Y}"


def moment(value: str | float | datetime | None) -> str:
    return f"{day(value)}, {_in_utc(value):%H:%M} UTC" if value else ""


def _in_utc(value: str | float | datetime) -> datetime:
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    return value.astimezone(UTC) if isinstance(value, datetime) else datetime.fromtimestamp(value, UTC)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s"


def language(code: str) -> str:
    return _LANGUAGES.get(code, code)


def kind(content_type: str) -> str:
    known = (name for name, types in CONTENT_TYPES.items() if content_type in types)
    return next(known, content_type.rpartition("/")[2]).upper()


def sentence(text: str) -> str:
    """An error's message, which is written to follow `pardosa: `."""
    capitalised = re.sub(r"^(?:a|[a-z]{2,})(?= )", lambda word: word[0].capitalize(), text)  # But never a URL.
    return capitalised + "." * (not text.endswith((".", "?")))


def with_code(text: str) -> Markup:
    """Reports put commands between backticks."""
    parts = _UNSHOWN.sub(" ", text).split("`")
    return Markup().join(Markup("<code>%s</code>") % part if place % 2 else part for place, part in enumerate(parts))


FILTERS = (
    with_code,
    marked,
    marked_lines,
    readable,
    number,
    counted,
    size,
    day,
    moment,
    duration,
    language,
    kind,
    sentence,
)

templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
# Controls, and the overrides that would make text read as something else.
_UNSHOWN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LINE = re.compile(r".+")
_LANGUAGES: dict[str, str] = dict(
    re.findall(
        r"(\w+):(\w+)",
        "ar:Arabic bg:Bulgarian bn:Bengali ca:Catalan cs:Czech cy:Welsh da:Danish de:German el:Greek en:English "
        "es:Spanish et:Estonian eu:Basque fa:Persian fi:Finnish fr:French ga:Irish he:Hebrew hi:Hindi hr:Croatian "
        "hu:Hungarian id:Indonesian is:Icelandic it:Italian ja:Japanese ko:Korean la:Latin lt:Lithuanian lv:Latvian "
        "nb:Bokmål nl:Dutch nn:Nynorsk no:Norwegian pl:Polish pt:Portuguese ro:Romanian ru:Russian sk:Slovak "
        "sl:Slovene sr:Serbian sv:Swedish ta:Tamil th:Thai tr:Turkish uk:Ukrainian ur:Urdu vi:Vietnamese zh:Chinese",
    )
)

templates.filters |= {function.__name__: function for function in FILTERS}
templates.tests["linkable"] = is_linkable
