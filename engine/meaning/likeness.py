"""How like a text or a page the pages are, from 0 for unrelated to 1 for the same, whichever the model."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from engine.meaning.encoder import Encoder
from engine.meaning.neighbours import Neighbours
from engine.meaning.vectors import unit

_BEST_PASSAGE_SHARE = 0.5  # The rest of a page's likeness is that of all its passages together.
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


@dataclass(frozen=True)
class Likeness:
    vector: np.ndarray
    neighbours: Neighbours
    chance: float
    floor: float

    def of(self, pages: Iterable[str]) -> dict[str, float]:
        """Pages without vectors are left out."""
        return {page: self._of_passages(rows) for page, rows in self.neighbours.vectors(pages).items()}

    def nearest(self, passages: int) -> list[str]:
        """The pages of so many nearest passages, of those that reach the floor. The nearest comes first."""
        return self.neighbours.nearest(self.vector, passages, self.chance + self.floor * (1 - self.chance))

    def _of_passages(self, rows: np.ndarray) -> float:
        best, whole = float((rows @ self.vector).max()), float(centre(rows) @ self.vector)
        cosine = _BEST_PASSAGE_SHARE * best + (1 - _BEST_PASSAGE_SHARE) * whole
        return max(0, (cosine - self.chance) / (1 - self.chance))


def centre(rows: np.ndarray) -> np.ndarray:
    total = rows.sum(axis=0)
    return np.asarray(total / (float(total @ total) ** 0.5 or 1))
