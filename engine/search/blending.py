"""Adds points for meaning to scores by words. They are a share of the best score, since BM25's scale varies."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from engine.search import ranking

WEIGHT = 2.0
_LEAST_UNIT = 1000 * ranking.BASE  # Where no page has any of the words, meaning alone decides.
_PEERS = 5


class Candidate(NamedTuple):
    id: str
    score: float
    junk: bool


class Ranked(NamedTuple):
    id: str
    score: float
    meaning: float  # Its part of the score.


def ranked(
    best: Sequence[Candidate], joining: Sequence[Candidate], likeness: Mapping[str, float], *, more_follow: bool
) -> list[Ranked]:
    """`best` is in the order by words. A joining page that falls behind them all is left to those that follow."""
    unit = WEIGHT * max(best[0].score, _LEAST_UNIT)
    known = _with_guesses(best, likeness)
    scored = []
    for page in {page.id: page for page in (*joining, *best)}.values():
        meaning = 0 if page.junk else unit * known.get(page.id, 0)
        scored.append(Ranked(page.id, page.score + meaning, meaning))
    lowest = best[-1].score if more_follow else 0
    return sorted((page for page in scored if page.score >= lowest), key=lambda page: (-page.score, page.id))


def _with_guesses(best: Sequence[Candidate], likeness: Mapping[str, float]) -> dict[str, float]:
    """A page that is not yet embedded gets the mean of those beside it, and so keeps about its place."""
    embedded = [(place, likeness[page.id]) for place, page in enumerate(best) if page.id in likeness]
    guesses = {
        page.id: fmean(value for _, value in sorted(embedded, key=lambda peer: abs(peer[0] - place))[:_PEERS])
        for place, page in enumerate(best)
        if embedded and page.id not in likeness
    }
    return guesses | dict(likeness)
