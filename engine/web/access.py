"""Who is the operator: whoever shows the token. Where a request comes from counts for nothing."""

import os
import secrets
import time
from collections import OrderedDict
from hmac import compare_digest
from pathlib import Path
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request

from engine.config import Config, read_text
from engine.errors import PardosaError
from engine.web.limits import RateLimit, client_of, refuse_for

COOKIE = "pardosa_operator"
SESSION_SECONDS = 12 * 3600
CHALLENGE = {"www-authenticate": 'Bearer realm="operator"'}
_MOST_SESSIONS = 1000


class Session(NamedTuple):
    form_key: str  # Each of its forms carries this, and another site cannot read it.
    ends_at: float


class Access:
    def __init__(self, config: Config) -> None:
        given = config.pardosa_operator_token
        self.token_file = None if given else config.home / "operator.token"
        self._token = (given.text if given else _stored_token(config.home / "operator.token")).strip().encode()
        if not self._token:
            raise PardosaError(f"the operator's token in {self.token_file or 'PARDOSA_OPERATOR_TOKEN'} is empty")
        self._sessions: OrderedDict[str, Session] = OrderedDict()
        self._guesses = RateLimit(burst=10, seconds=30)

    def is_operator(self, request: Request) -> bool:
        return self.session(request) is not None or self.has_bearer(request)

    def has_bearer(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self._is_token(request, token.encode("latin-1"))

    def session(self, request: Request) -> Session | None:
        session = self._sessions.get(request.cookies.get(COOKIE, ""))
        return session if session and session.ends_at > time.time() else None

    def sign_in(self, request: Request, token: str) -> str | None:
        """The cookie's value, if the token is right."""
        if not self._is_token(request, token.encode()):
            return None
        name = secrets.token_urlsafe(32)
        self._sessions[name] = Session(secrets.token_urlsafe(32), time.time() + SESSION_SECONDS)
        if len(self._sessions) > _MOST_SESSIONS:
            self._sessions.popitem(last=False)
        return name

    def sign_out(self, request: Request) -> None:
        self._sessions.pop(request.cookies.get(COOKIE, ""), None)

    def may_act(self, request: Request, form_key: str) -> bool:
        """A browser sends the cookie whichever site wrote the form, so the cookie alone is not enough."""
        session = self.session(request)
        return bool(session and compare_digest(session.form_key.encode(), form_key.encode())) or self.has_bearer(
            request
        )

    def _is_token(self, request: Request, token: bytes) -> bool:
        client = client_of(request)
        refuse_for(self._guesses.wait(client), "wrong tokens")
        if not (right := compare_digest(token.strip(), self._token)):
            self._guesses.take(client)
        return right


async def posted_form(request: Request) -> dict[str, str]:
    """The fields of one of this site's own forms."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "this form was sent from another site")
    async with request.form(max_files=0, max_fields=20) as form:
        return {name: str(value) for name, value in form.items()}


def _stored_token(path: Path) -> str:
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(secrets.token_urlsafe(24) + "\n")
    except FileExistsError:
        pass
    except OSError as error:
        raise PardosaError(f"cannot keep the operator's token in {path}: {error.strerror}") from None
    return read_text(path)
