"""Which login goes with a request: that of the site which covers the URL, and only to that site's own origins."""

import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from engine.config import FILE_NAME, Login, Site, UnsetError
from engine.errors import PardosaError
from engine.outcomes import Disposition, Outcome
from engine.schedule import seed_input
from engine.schedule.scope import Scope, Seed
from pipelines import urls

Headers = dict[str, str]


class Logins:
    def __init__(self, sites: Iterable[Site], scope: Scope) -> None:
        self._scope = scope
        self._headers: dict[str, Headers] = {}
        self.faults: dict[str, PardosaError] = {}  # By seed. A faulty login stops only its own site.
        for site in sites:
            if site.login:
                addresses = seed_input.with_schemes(site.seeds, scope.starts)
                try:
                    self._headers |= dict.fromkeys(addresses, _as_headers(site.login, site))
                except PardosaError as error:
                    self.faults |= dict.fromkeys(addresses, error)
        self._needed = _by_origin(seed for seed in scope.seeds if seed.needs_login)
        self._held = _by_origin(seed for seed in scope.seeds if seed.url in self._headers)

    def for_page(self, url: str) -> Headers | Disposition:
        """Empty where no login applies. A result where one does, and this folder's settings lack it."""
        if not self._needed and not self._held:
            return {}
        if seed := _covering(self._held, url):
            return self._headers[seed.url]
        if seed := _covering(self._needed, url):
            return self._lacking(seed)
        origin = urls.origin(url)
        if isinstance(self._scope.decide(urls.identity(url)), Seed):
            return {}  # An open site beside a closed one.
        # What serves the whole origin, such as robots.txt and the sitemap.
        if origin in self._held:
            return self._headers[self._held[origin].seeds[0].url]
        is_closed = origin in self._needed and all(it.needs_login for it in self._scope.seeds_on(urls.authority(url)))
        return self._lacking(self._needed[origin].seeds[0]) if is_closed else {}

    def lacks(self, url: str) -> bool:
        return isinstance(self.for_page(url), Disposition)

    def is_private(self, url: str) -> bool:
        if self.for_page(url) == {}:
            return False
        seed = self._scope.decide(url)
        return not (isinstance(seed, Seed) and seed.publish)

    def for_part(self, url: str, page: str) -> Headers | Disposition:
        """What a page's scripts ask for goes with the page's login or with none, so they cannot borrow another's."""
        own, there = self.for_page(page), self._held.get(urls.origin(url))
        if there and any(self._headers[seed.url] is own for seed in there.seeds):
            return own
        return Disposition(Outcome.DENIED, "it is behind another site's login") if _covering(self._needed, url) else {}

    def _lacking(self, seed: Seed) -> Disposition:
        cause = self.faults.get(seed.url) or f"it needs the login that is in {seed.source or FILE_NAME}"
        return Disposition(Outcome.DENIED, f"not asked: {cause}")


def check(sites: Iterable[Site]) -> None:
    """Raises for a login that is badly written. An unset variable is not the file's fault."""
    for site in sites:
        if site.login:
            with suppress(UnsetError):
                _as_headers(site.login, site)


def _by_origin(seeds: Iterable[Seed]) -> dict[str, Scope]:
    """A login goes to its seed's own origin, and to the https side of that host."""
    grouped = defaultdict(list)
    for seed in seeds:
        grouped[origin := urls.origin(seed.url)].append(seed)
        if origin.startswith("http:") and urls.host_and_port(seed.url)[1] == 80:
            grouped[f"https://{origin[7:]}"].append(seed)
    return {origin: Scope(group) for origin, group in grouped.items()}


def _covering(scopes: dict[str, Scope], url: str) -> Seed | None:
    scope = scopes.get(urls.origin(url))
    decision = scope.decide(urls.identity(url)) if scope else None
    return decision if isinstance(decision, Seed) else None


def _as_headers(login: Login, site: Site) -> Headers:
    where = f"{FILE_NAME}: the login for {site.seeds[0]}"
    headers = {name.title(): secret.text.strip() for name, secret in login.headers.items()}
    if login.cookie:
        headers["Cookie"] = re.sub(r"(?i)^cookie:\s*", "", login.cookie.text.strip())  # As a browser's tools copy it.
    if login.username is not None:
        if ":" in login.username.text:
            raise PardosaError(f"{where} has a colon in its username, which HTTP does not allow")
        pair = f"{login.username.text}:{login.password.text if login.password else ''}"
        headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
    elif login.password or not headers:
        raise PardosaError(f"{where} needs a username and password, a cookie, or headers")
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise PardosaError(f'{where} has a header whose name is not one word. Write it as Name = "value"')
        if not value or not value.isprintable():
            raise PardosaError(f"{where} has a {name} that is empty or holds a line break")
    return headers
