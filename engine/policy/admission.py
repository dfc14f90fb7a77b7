"""Whether a URL that was just found joins the queue."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from engine import urls
from engine.model import LinkKind
from engine.policy import probing, traps
from engine.policy.outcomes import Outcome, Result
from engine.policy.scope import Scope

MAX_REDIRECTS = 20


class Role(IntEnum):
    PAGE = 0
    LISTING = 1  # Announced as a sitemap or a feed.
    GUESS = 2  # /sitemap.xml, which nobody announced.


class Found(NamedTuple):
    """One sighting of a URL."""

    address: str  # As it will be requested.
    depth: int = 0
    referrer_id: int | None = None
    link: LinkKind = LinkKind.FOLLOW
    role: Role = Role.PAGE
    hops: int = 0  # Redirects that led here.
    doubtful: bool = False  # Its referrer brought nothing new.
    due_at: float | None = None  # Set to jump the queue.
    listed_at: float | None = None  # A sitemap's lastmod.
    root: str | None = None  # For a sitemap that robots.txt puts on another host: the root of the announcing host.


@dataclass(frozen=True)
class Admission:
    scope: Scope
    depth_limit: int
    length_limit: int

    def refusal(self, found: Found) -> Result | None:
        url = urls.identity(found.address)
        if self.scope.is_banned(url):
            return Result(Outcome.BANNED)
        if found.link is LinkKind.IMAGE:
            return Result(Outcome.IMAGE)
        if found.link is LinkKind.NOFOLLOW:
            return Result(Outcome.NOFOLLOW, "no link to it may be followed")
        if len(url) > self.length_limit:
            return Result(Outcome.TOO_LONG, f"over {self.length_limit} characters")
        decision = self.scope.decide(url)
        if isinstance(decision, Result) and not self._serves_a_site(found, decision):
            return decision
        if probing.MARK in url and (isinstance(decision, Result) or not decision.probes):
            return Result(Outcome.EXCLUDED, "its site has no probes setting")
        if 0 < self.depth_limit < found.depth:
            return Result(Outcome.TOO_DEEP, f"DEPTH_LIMIT is {self.depth_limit}")
        if found.hops > MAX_REDIRECTS:
            return Result(Outcome.REDIRECT_LOOP, f"over {MAX_REDIRECTS} in a row")
        if url not in self.scope.starts and (reason := traps.malformed(url)):
            return Result(Outcome.TRAP, reason)
        return None

    def refusal_of_guest(self, url: str, via: str) -> Result | None:
        """For a URL that is never requested, because `via` has supplied its content."""
        own, source = self.scope.decide(urls.identity(url)), self.scope.decide(via)
        if isinstance(own, Result) and (own.outcome is Outcome.BANNED or "exclude" in own.detail):
            return own
        if isinstance(source, Result) and source.outcome is not Outcome.BANNED:
            # A repository's seed may carry arguments that its base URL lacks.
            return None if any(start.startswith((f"{via}?", f"{via}&")) for start in self.scope.starts) else source
        return source if isinstance(source, Result) else None

    def _serves_a_site(self, found: Found, decision: Result) -> bool:
        """A site's sitemaps and feeds often live outside its folder and its include patterns."""
        if found.role is Role.PAGE or "exclude" in decision.detail:
            return False
        return bool(found.root or self.scope.root_of(urls.authority(found.address)))
