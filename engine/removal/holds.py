"""Which of one site's proposed removals and rewrites go ahead. A change to much of a site is held.

A crawl meets only the pages that are due, so a few proposals may be the first signs of a change to all. None goes ahead
until a random sample of the site has been looked at: a few pages at first, and more if those show the change too.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from engine.outcomes import SHUT_OUT, Outcome
from engine.schedule.revisit import DAY, HOUR

FROM_PAGES = 10
FROM_SHARE = 0.3
SAMPLE_SIZE = 100
_QUICK_CHECK = 3  # Pages.
_MINOR_SHARE = 0.1  # No more of a site than this is removed after only a quick check.
_QUICK_CHECK_AGE = 600.0
_REMOVAL, _RETIREMENT = "removal", "retirement"
_LOGIN_ADDRESS = re.compile(r"\b(?:log_?[io]n|sign[_-]?[io]n|sso|saml2?|cas|idp|oauth2?|authorize)\b", re.IGNORECASE)


class Target(NamedTuple):
    """Where a page's redirects end."""

    id: int
    url: str
    outcome: str
    has_copy: bool


class Proposal(NamedTuple):
    id: int
    url: str
    page: int  # Duplicates are one page.
    text_hash: int | None  # Of the new text. None proposes removal.
    target: Target | None
    is_replacement: bool  # The new page has none of the old one's links, or is the host's notice for a missing page.
    is_retirement: bool
    intact_at: float
    since: float
    seen_at: float
    held: bool


class Sampled(NamedTuple):
    id: int
    visited_at: float
    is_missing: bool  # It has answered 404 once.
    is_failing: bool


class Census(NamedTuple):
    pages: int
    lately_lost: int  # Pages that have been removed, less those that have come since.
    sample: Sequence[Sampled]
    accepted_at: float


class Limits(NamedTuple):
    hold_for: float
    retire_after: float
    started_at: float  # Of the crawl.
    now: float


@dataclass
class Ruling:
    """A proposal that is neither applied nor held waits for the pages in `check`, or for its redirect's target."""

    apply: set[int] = field(default_factory=set)
    hold: set[int] = field(default_factory=set)
    check: set[int] = field(default_factory=set)
    accepted_at: float = 0.0  # Set when a large change has lasted, so that its other pages are not held again.

    def narrowed(self, site: "Ruling", proposals: set[int]) -> "Ruling":
        """A host's ruling, made as strict as that on the proposals of one site on it."""
        apply, accepted_at = self.apply - (proposals - site.apply), max(self.accepted_at, site.accepted_at)
        return Ruling(apply, self.hold | site.hold, self.check | site.check, accepted_at)


def rule(proposals: Sequence[Proposal], census: Census, limits: Limits, submitted: int | None = None) -> Ruling:
    """Somebody waits for the `submitted` page, so a minor change to it needs no check."""
    ruling, changes = Ruling(), defaultdict[Hashable, list[Proposal]](list)
    same_target = Counter(each.target.id for each in proposals if each.target)
    for each in proposals:
        if each.target and each.target.outcome == Outcome.QUEUED:
            continue
        if each.target and _is_login_page(each.target):
            (ruling.apply if _has_lasted(each, limits.retire_after) else ruling.hold).add(each.id)
        elif each.intact_at < census.accepted_at:
            _let_through(ruling, [each], limits)
        else:
            changes[_change(each, same_target)].append(each)
    # Removals come last, since they wait while anything else about the site is in doubt.
    is_held = False
    for name, change in sorted(changes.items(), key=lambda pair: pair[0] == _REMOVAL):
        lost = census.lately_lost if name in (_REMOVAL, _RETIREMENT) else 0
        suspects = {each.id for each in change} | _showing_signs(name, census.sample)
        others = [page for page in census.sample if page.id not in suspects]
        sampled_share = 1 - len(others) / len(census.sample) if census.sample else 0.0
        certain, pages = len({each.page for each in change}) + lost, census.pages + lost
        likely = max(certain, round(sampled_share * census.pages) + lost)
        is_minor = certain <= max(2, _MINOR_SHARE * pages)
        if _is_large(likely, pages) or (name != _RETIREMENT and _is_most(likely, pages)):
            is_held = True
            _hold(ruling, change, limits)
        elif name == _REMOVAL and is_held:
            _hold(ruling, change, limits)
        elif is_minor and any(each.id == submitted for each in change):
            _let_through(ruling, [each for each in change if each.id == submitted], limits)
        elif stale := _unchecked(change, others, len(census.sample) - len(others), limits, is_minor=is_minor):
            ruling.check |= stale
        elif name != _REMOVAL or not ruling.check:
            _let_through(ruling, change, limits)
    return ruling


def _change(proposal: Proposal, same_target: Counter[int]) -> Hashable:
    """Equal for the proposals that one accident would explain."""
    if proposal.text_hash is not None and not proposal.is_replacement:
        return proposal.text_hash
    if proposal.target and proposal.target.has_copy and same_target[proposal.target.id] <= 2:
        return proposal.target.url  # The page has moved and is indexed there, so nothing is lost.
    return _RETIREMENT if proposal.is_retirement else _REMOVAL


def _showing_signs(change: Hashable, sample: Sequence[Sampled]) -> set[int]:
    """The pages that will be proposed too, if they stay as they are."""
    if change == _REMOVAL:
        return {page.id for page in sample if page.is_missing}
    return {page.id for page in sample if page.is_failing} if change == _RETIREMENT else set()


def _unchecked(
    change: Sequence[Proposal], others: Sequence[Sampled], signs: int, limits: Limits, *, is_minor: bool
) -> set[int]:
    """The sampled pages whose last visit is too old to show how the site is now. `signs` of them show the change."""
    times = [each.since for each in change]

    def older(pages: Sequence[Sampled], age: float) -> set[int]:
        horizon = min(min(times), max(limits.started_at, min(times) - age))
        return {page.id for page in pages if page.visited_at < horizon}

    stale = older(others[: _QUICK_CHECK * max(signs, 1)], _QUICK_CHECK_AGE)
    if is_minor or stale:
        return stale
    # The site may have gone wrong in the middle of this crawl.
    return older(others, DAY) or {page.id for page in others[:_QUICK_CHECK] if page.visited_at < max(times)}


def _hold(ruling: Ruling, change: Sequence[Proposal], limits: Limits) -> None:
    for each in change:
        if _has_lasted(each, limits.hold_for):
            ruling.apply.add(each.id)
            ruling.accepted_at = max(ruling.accepted_at, each.since)
        else:
            ruling.hold.add(each.id)


def _let_through(ruling: Ruling, change: Sequence[Proposal], limits: Limits) -> None:
    """What was held needs a recent visit, since an older one may predate a recovery."""
    for each in change:
        is_stale = each.held and each.seen_at < max(limits.started_at, limits.now - HOUR)
        (ruling.hold if is_stale and not _has_lasted(each, limits.hold_for) else ruling.apply).add(each.id)


def _has_lasted(proposal: Proposal, seconds: float) -> bool:
    return proposal.seen_at - proposal.since >= seconds and proposal.seen_at > proposal.since


def _is_large(affected: int, pages: int) -> bool:
    return affected >= FROM_PAGES and affected > FROM_SHARE * pages


def _is_most(affected: int, pages: int) -> bool:
    """For a site that is too small to have a large change."""
    return pages > 1 and affected >= min(3, pages) and 2 * affected > pages


def _is_login_page(target: Target) -> bool:
    return target.outcome in {*SHUT_OUT, Outcome.SIGN_IN} or (
        not target.has_copy and bool(_LOGIN_ADDRESS.search(target.url))
    )
