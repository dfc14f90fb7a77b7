"""How like a text or a page the pages are, from 0 for unrelated to 1 for the same, whichever the model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.meaning.encoder import Encoder
from engine.meaning.neighbours import Neighbours
from engine.meaning.vectors import unit

_BEST_SHARE = 0.7  # Of a page's likeness, from its best passage. The rest is from all of its passages together.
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
    likeness: np.ndarray
    centres: np.ndarray  # A row of length 1 for each page.


@dataclass(frozen=True)
class Likeness:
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
