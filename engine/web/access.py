"""Rate limits, and who is the operator: whoever shows the token. No visitor's address is ever stored on disk."""

import math
import os
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from hmac import compare_digest
from ipaddress import IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request

from engine.config import Config, read_text
from engine.errors import PardosaError

_MOST_KEYS = 50_000
COOKIE = "pardosa_operator"
SESSION_SECONDS = 12 * 3600
CHALLENGE = {"www-authenticate": 'Bearer realm="operator"'}
_MOST_SESSIONS = 1000


class RateLimit:
    """Allows each key a burst, and then one more every `seconds`."""

    def __init__(self, burst: int, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds = seconds
        self._credit = (burst - 1) * seconds
        self._clock = clock
        self._rested_at: OrderedDict[Hashable, float] = OrderedDict()
        self._lock = threading.Lock()

    def wait(self, key: Hashable) -> float:
        return max(0.0, self._rested_at.get(key, -math.inf) - self._credit - self._clock())

    def take(self, key: Hashable) -> float:
        """Returns 0 if the key may go ahead, and else the seconds until it may."""
        with self._lock:
            if wait := self.wait(key):
                return wait
            self._rested_at[key] = max(self._rested_at.pop(key, -math.inf), self._clock()) + self._seconds
            if len(self._rested_at) > _MOST_KEYS:
                self._rested_at.popitem(last=False)
            return 0.0


def refuse_for(seconds: float, what: str) -> None:
    if whole := math.ceil(seconds):
        raise HTTPException(429, f"too many {what}. Try again in {whole} s", {"retry-after": str(whole)})


def client_of(request: Request) -> str:
    """One IPv6 subscriber has a whole /64 to choose addresses from."""
    name = request.client.host if request.client else ""
    try:
        address = ip_address(name)
    except ValueError:
        return name
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or address.packed[:8].hex())
    return name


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
