"""Which URLs belong to the crawl. The rules run in order, and the one that refuses a URL is recorded."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import translate
from functools import cache, cached_property, lru_cache
from urllib.parse import unquote

from msgspec import Struct

from engine import urls
from engine.errors import PardosaError
from engine.policy import addresses
from engine.policy.outcomes import Outcome, Result

ANY_HOST = "*"
_OUT_OF_SCOPE = Result(Outcome.OUT_OF_SCOPE)
_OAI_VERB = re.compile(r"(?:^|&)verb=(?:Identify|ListRecords)(?:&|$)")
_IS_A_FOLDER = re.compile(r"gopher://[^/]+/1|nntp://[^/]+/[^/*?]+$")  # A menu, or a newsgroup.


class Seed(Struct, frozen=True):
    """A start URL with the rules of its site, as the crawl state keeps it. It holds no secret."""

    url: str
    scope: str = "folder"  # A ScopeName, or "page" for a submitted URL.
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    delay: float | None = None
    content: str | None = None
    ignore: str | None = None
    needs_login: bool = False
    publish: bool = False
    javascript: bool = False
    probes: int = 0
    harvest: bool = False
    landings: tuple[str, ...] = ()  # Where the seed redirects, hop by hop.
    unconfirmed: tuple[str, ...] = ()  # Further hops, which bring nothing else into scope.
    source: str | None = None  # The settings file that lists it.
    paused: bool = False  # That file no longer does: its pages stay, unvisited.

    @property
    def starts(self) -> tuple[str, ...]:
        return (self.url, *self.landings)

    def roots(self) -> set[str]:
        """The hosts that it reaches: `name[:port]`, `*.domain` or `*`."""
        return self._own_roots() | {urls.authority(hop) for hop in self.unconfirmed}

    def reaches(self, authority: str) -> bool:
        """Whether more of that host is in scope than an unconfirmed hop."""
        return not self._own_roots().isdisjoint(roots_of(authority))

    def _own_roots(self) -> set[str]:
        if self.scope == "domain":
            return {f"*.{urls.host(start).removeprefix('www.')}" for start in self.starts}
        return {ANY_HOST} if self.scope == "web" else {urls.authority(start) for start in self.starts}


class Scope:
    def __init__(self, seeds: Iterable[Seed], bans: Iterable[str] = ()) -> None:
        self.seeds = tuple(seeds)
        self.bans = tuple(bans)
        self._bans = {urls.place(ban) for ban in self.bans}
        self._banned_sites = tuple(ban[:-1] for ban in self._bans if ban.endswith("*"))
        self._with_folders = lru_cache(8192)(
            lambda authority: [(it, _folders(it)) for it in self.seeds_on(authority) if it.reaches(authority)]
        )

    @cached_property
    def named(self) -> frozenset[tuple[str, int]]:
        return addresses.named_by(seed.url for seed in self.seeds)

    @cached_property
    def starts(self) -> dict[str, Seed]:
        hops = {hop: seed for seed in self.seeds for hop in seed.unconfirmed}
        return hops | {urls.identity(start): seed for seed in self.seeds for start in seed.starts}

    @cached_property
    def _by_root(self) -> dict[str, list[Seed]]:
        by_root = defaultdict(list)
        # The most particular seed first, so that its selectors apply to its own folder.
        for seed in sorted(self.seeds, key=lambda seed: -len(seed.url)):
            for root in seed.roots():
                by_root[root].append(seed)
        return by_root

    def decide(self, url: str) -> Seed | Result:
        """The seed whose site takes the URL, or the refusal."""
        if self.is_banned(url):
            return Result(Outcome.BANNED)
        if seed := self.starts.get(url):
            return seed
        refusal, taker, address = _OUT_OF_SCOPE, None, urls.place(url)
        for seed, folders in self._with_folders(urls.authority(url)):
            if not address.startswith(folders):
                continue
            for pattern in seed.exclude:
                if matcher(pattern)(url):
                    return Result(Outcome.EXCLUDED, f"matches exclude {pattern}")
            if seed.include and not any(matcher(each)(url) for each in seed.include):
                refusal = Result(Outcome.EXCLUDED, "matches no include pattern")
            else:
                taker = taker or seed
        return taker or refusal

    def is_harvested(self, url: str) -> bool:
        """Whether it is an OAI-PMH request to a base URL that the operator has cleared with `harvest = true`."""
        base, _, query = url.partition("?")
        return any(
            seed.harvest and (url == start or (start.partition("?")[0] == base and _OAI_VERB.search(query)))
            for seed in self.seeds_on(urls.authority(url))
            for start in seed.starts
        )

    def is_banned(self, url: str) -> bool:
        return bool(self.bans) and (
            (address := urls.place(url)) in self._bans or address.startswith(self._banned_sites)
        )

    def seeds_on(self, authority: str) -> list[Seed]:
        return [seed for root in roots_of(authority) for seed in self._by_root.get(root, ())]

    def folders_on(self, authority: str) -> set[str]:
        """What each of a host's sites covers, without the scheme."""
        covered = (folder or f"{authority}/" for _, folders in self._with_folders(authority) for folder in folders)
        return {folder for folder in covered if folder.startswith(f"{authority}/")}

    def root_of(self, authority: str) -> str | None:
        return next((root for root in roots_of(authority) if root in self._by_root), None)


def roots_of(authority: str) -> Iterator[str]:
    yield authority
    name = urls.host(f"http://{authority}/")
    while name:
        yield f"*.{name}"
        name = name.partition(".")[2]
    yield ANY_HOST


@cache  # Bounded by the operator's own patterns.
def matcher(pattern: str) -> Callable[[str], object]:
    """`re:` starts a regular expression. Otherwise `*` is any text and a last `$` is the end, as in robots.txt."""
    if pattern.startswith("re:"):
        try:
            return re.compile(pattern[3:]).search
        except re.error as error:
            raise PardosaError(f"the pattern {pattern} is not a regular expression: {error}") from None
    if not pattern or pattern.startswith("^") or "\\" in pattern or re.search(r"\.[*+](?!$)|/\.\*", pattern):
        raise PardosaError(f"the pattern '{pattern}' is empty or looks like a regular expression, which starts re:")
    glob = re.sub(r"[?\[]", r"[\g<0>]", unquote(pattern))
    glob = glob[:-1] if glob.endswith("$") else f"{glob}*"
    match = re.compile(translate(glob if pattern.startswith("/") else f"*{glob}")).match
    if pattern.startswith("/"):
        return lambda url: match(unquote(urls.path_and_query(url)))
    return lambda url: match(unquote(url))


def folder_of(url: str) -> str:
    path = url.partition("?")[0]
    return path[: path.rindex("/") + 1]


def _folders(seed: Seed) -> tuple[str, ...]:
    """The prefixes, less the scheme, that a seed covers on its hosts."""
    if seed.scope != "folder":
        return () if seed.scope == "page" else ("",)
    starts = [urls.identity(start) for start in seed.starts]
    paths = {urls.path_and_query(start) for start in starts}
    # `/docs` that redirects to `/docs/` meant that folder, not its parent.
    folders = [_own_folder(start) for start in starts if f"{urls.path_and_query(start)}/" not in paths]
    hosts = {urls.authority(start) for start in starts}
    twins = [twin for folder in folders for twin in (f"www.{folder}", folder.removeprefix("www."))]
    return (*folders, *(twin for twin in twins if twin.partition("/")[0] in hosts))


def _own_folder(start: str) -> str:
    place = urls.place(start)
    return f"{place.rstrip('/')}/" if _IS_A_FOLDER.match(start) else folder_of(place)
