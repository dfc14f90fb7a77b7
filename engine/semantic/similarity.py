"""How similar pages are to a text or a page, from 0 for unrelated to 1 for the same, whichever the model."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from engine.config import Config
from engine.index.cluster import Cluster
from engine.semantic.encoder import Encoder
from engine.semantic.mirror import Mirror, Neighbours
from engine.semantic.vectors import unit

_BEST_SHARE = 0.7  # Of a page's similarity, from its best passage. The rest is from all of its passages together.
_UNRELATED = (
    "how to prune apple trees",
    "The treaty was signed after long talks between the two kings.",
    "Compile the driver and restart the router.",
    "She sang the second verse in a minor key.",
    "Interest on the loan is due every quarter.",
)


def chance_cosine(encoder: Encoder, query_prefix: str, page_prefix: str) -> float:
    """What the model gives to texts that have nothing in common. It is near 0 for some models, and 0.7 for others."""
    query, *pages = unit(encoder.encode([query_prefix + _UNRELATED[0], *(page_prefix + it for it in _UNRELATED[1:])]))
    return float(np.clip(np.mean(np.array(pages) @ query), 0, 0.95))


class Measured(NamedTuple):
    pages: list[str]
    similarity: np.ndarray
    centres: np.ndarray  # A row of length 1 for each page.


@dataclass(frozen=True)
class Similarity:
    vector: np.ndarray
    neighbours: Neighbours
    chance: float
    floor: float

    def of(self, pages: Iterable[str]) -> Measured:
        """Pages without vectors are left out."""
        found = self.neighbours.vectors(pages)
        centres = np.array([centre(rows) for rows in found.values()]).reshape(-1, len(self.vector))
        best = np.array([(rows @ self.vector).max() for rows in found.values()])
        whole = np.einsum("id,d->i", centres, self.vector)
        return Measured(list(found), self._scaled(_BEST_SHARE * best + (1 - _BEST_SHARE) * whole), centres)

    def of_rows(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How like the others, taken together, each row is."""
        return self._scaled(np.einsum("id,d->i", rows, centre(others)))

    def nearest(self, passages: int) -> list[str]:
        """The pages of so many nearest passages, of those that reach the floor. The nearest comes first."""
        return self.neighbours.nearest(self.vector, passages, self.chance + self.floor * (1 - self.chance))

    def _scaled(self, cosines: np.ndarray) -> np.ndarray:
        return np.asarray(((cosines - self.chance) / (1 - self.chance)).clip(min=0))


def centre(rows: np.ndarray) -> np.ndarray:
    total = rows.sum(axis=0)
    return np.asarray(total / (float(total @ total) ** 0.5 or 1))


class Reader:
    def __init__(self, cluster: Cluster, config: Config, encoder: Encoder) -> None:
        self.mirror = Mirror(cluster, encoder, config.home)
        self._floor, prefix = config.pardosa_semantic_floor, config.pardosa_semantic_query_prefix
        self._chance = chance_cosine(encoder, prefix, config.pardosa_semantic_page_prefix)
        # A search for partial matches, or for the next page of results, asks the same again.
        self._vector = lru_cache(32)(lambda text: unit(encoder.encode([prefix + text]))[0])

    def to_text(self, text: str) -> Similarity | None:
        return self._to(self._vector(text)) if self.mirror.neighbours else None

    def to_page(self, page: str) -> Similarity | None:
        rows = self.mirror.neighbours.vectors([page]).get(page)
        return None if rows is None else self._to(centre(rows))

    def _to(self, vector: np.ndarray) -> Similarity:
        return Similarity(vector, self.mirror.neighbours, self._chance, self._floor)
