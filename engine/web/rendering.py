"""Pages from templates, with everything escaped."""

from collections.abc import Mapping
from functools import cache
from hashlib import blake2b
from pathlib import Path
from urllib.parse import urlencode

import jinja2
import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from engine.web import display
from engine.web.site import site_of

STATIC = Path(__file__).parent / "static"

templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=display.shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= {function.__name__: function for function in display.FILTERS}
templates.tests["linkable"] = display.is_linkable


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
