"""Adds points for meaning to scores by words. They are shares of the best score, since BM25's scale varies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.search import ranking
from engine.semantic.similarity import Similarity


class Weights(NamedTuple):
    query: float  # For being like the query.
    leaders: float  # For being like the best few results.
    peers: float  # For the scores of the results that are most like it.


# Where pages have every word, the words say most. Where any word will do, they say far less.
FOR_ALL_WORDS = Weights(query=0.2, leaders=0, peers=0)
FOR_A_QUESTION = Weights(query=1.6, leaders=0, peers=0)
FOR_ANY_WORD = Weights(query=1.3, leaders=0.6, peers=1.3)
_LEADERS = 3
_PEERS = 5
_CROWD = 20  # Fewer results than this say little about each other.
_LEAST_UNIT = 1000 * ranking.BASE  # Where no page has the words, meaning alone decides.


class Ranked(NamedTuple):
    id: str
    score: float
    points: dict[str, float]  # The parts of the score that are not for words.


def ranked(scores: dict[str, float], junk: set[str], similarity: Similarity, weights: Weights) -> list[Ranked]:
    """`scores` are by words, best first. Junk neither gains points nor gives any."""
    unit = max(*scores.values(), _LEAST_UNIT)
    sound = [page for page in scores if page not in junk]
    embedded, to_query, centres = similarity.of(sound)
    parts = {"meaning": weights.query * to_query}
    if weights.peers and len(embedded) >= _CROWD:
        so_far = np.array([scores[page] for page in embedded]) / unit + parts["meaning"]
        from_peers = weights.peers * _support(so_far, centres)
        leaders = centres[np.argsort(-(so_far + from_peers))[:_LEADERS]]
        parts["like other results"] = from_peers + weights.leaders * similarity.of_rows(centres, leaders)
    values = {name: _with_guesses(sound, embedded, unit * part) for name, part in parts.items() if embedded}
    points = {page: {name: value[page] for name, value in values.items() if value.get(page)} for page in scores}
    found = (Ranked(page, score + sum(points[page].values()), points[page]) for page, score in scores.items())
    return sorted(found, key=lambda page: -page.score)


def _support(scores: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Pages that answer one question resemble each other. What all the results share is taken out first."""
    own = centres - centres.mean(axis=0)
    own /= np.linalg.norm(own, axis=1, keepdims=True).clip(min=1e-6)
    cosines = np.einsum("id,jd->ij", own, own).clip(min=0)  # `@` would wake a thread for each core.
    np.fill_diagonal(cosines, 0)
    peers = np.argsort(-cosines, axis=1)[:, :_PEERS]
    merit = (scores - np.median(scores)).clip(min=0)
    return np.asarray((np.take_along_axis(cosines, peers, axis=1) * merit[peers]).mean(axis=1))


def _with_guesses(pages: Sequence[str], embedded: Sequence[str], values: np.ndarray) -> dict[str, float]:
    """A page that is not yet embedded gets the mean of those beside it, and so keeps about its place."""
    known = dict(zip(embedded, values.tolist(), strict=True))
    places = np.array([place for place, page in enumerate(pages) if page in known])
    return {
        page: known[page] if page in known else float(values[np.argsort(abs(places - place))[:_PEERS]].mean())
        for place, page in enumerate(pages)
    }
