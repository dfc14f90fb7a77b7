"""The loaded model and this machine's vectors, as a search uses them."""

from functools import lru_cache

import numpy as np

from engine.config import Config
from engine.index.cluster import Cluster
from engine.meaning.encoder import Encoder
from engine.meaning.likeness import Likeness, centre, chance_cosine
from engine.meaning.mirror import Mirror
from engine.meaning.vectors import unit


class Reader:
    def __init__(self, cluster: Cluster, config: Config, encoder: Encoder) -> None:
        self.mirror = Mirror(cluster, encoder, config.home)
        self._floor, prefix = config.pardosa_semantic_floor, config.pardosa_semantic_query_prefix
        self._chance = chance_cosine(encoder, prefix, config.pardosa_semantic_page_prefix)
        # A search for partial matches, or for the next page of results, asks the same again.
        self._vector = lru_cache(32)(lambda text: unit(encoder.encode([prefix + text]))[0])

    def to_text(self, text: str) -> Likeness | None:
        return self._to(self._vector(text)) if self.mirror.neighbours else None

    def to_page(self, page: str) -> Likeness | None:
        rows = self.mirror.neighbours.vectors([page]).get(page)
        return None if rows is None else self._to(centre(rows))

    def _to(self, vector: np.ndarray) -> Likeness:
        return Likeness(vector, self.mirror.neighbours, self._chance, self._floor)
