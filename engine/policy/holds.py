"""Which of one site's proposed removals and rewrites go ahead. A change to much of a site at once is held."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from engine.policy.outcomes import SHUT_OUT, Outcome

FROM_PAGES = 10
FROM_SHARE = 0.3
_LOGIN_ADDRESS = re.compile(r"\b(?:log_?[io]n|sign[_-]?[io]n|sso|saml2?|cas|idp|oauth2?|authorize)\b", re.IGNORECASE)


class Target(NamedTuple):
    """Where a page's redirects end."""

    id: int
    url: str
    outcome: str
    has_copy: bool


class Proposal(NamedTuple):
    id: int
    gist: int | None  # Of the new text. None proposes removal.
    target: Target | None
    since: float
    seen_at: float
    held: bool


class Ruling(NamedTuple):
    apply: list[int]
    hold: list[int]


class Limits(NamedTuple):
    hold_for: float
    retire_after: float
    recent: float  # Evidence from before this time may predate a recovery.


def rule(proposals: Sequence[Proposal], pages: int, lately_removed: int, limits: Limits) -> Ruling:
    same_text = Counter(each.gist for each in proposals)
    same_target = Counter(each.target.id for each in proposals if each.target)
    ruling, removals = Ruling([], []), []
    for each in proposals:
        if each.gist is not None:
            _decide(ruling, each, _is_large(same_text[each.gist], pages), limits)
        elif each.target and each.target.outcome == Outcome.QUEUED:
            continue
        elif each.target and _is_wall(each.target):
            _decide(ruling, each, True, limits._replace(hold_for=limits.retire_after))
        elif each.target and each.target.has_copy and same_target[each.target.id] <= 2:
            ruling.apply.append(each.id)  # The page has moved and is indexed there, so nothing is lost.
        else:
            removals.append(each)
    for each in removals:
        _decide(ruling, each, _is_large(len(removals) + lately_removed, pages + lately_removed), limits)
    return ruling


def _decide(ruling: Ruling, proposal: Proposal, suspicious: bool, limits: Limits) -> None:
    persists = proposal.seen_at - proposal.since >= limits.hold_for and proposal.seen_at > proposal.since
    doubted = suspicious or (proposal.held and proposal.seen_at < limits.recent)
    (ruling.hold if doubted and not persists else ruling.apply).append(proposal.id)


def _is_large(affected: int, pages: int) -> bool:
    return affected >= FROM_PAGES and affected > FROM_SHARE * pages


def _is_wall(target: Target) -> bool:
    return target.outcome in SHUT_OUT or (not target.has_copy and bool(_LOGIN_ADDRESS.search(target.url)))
