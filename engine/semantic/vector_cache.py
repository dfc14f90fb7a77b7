"""Loads the model and refreshes the vectors in the background. An error is logged once, and fails no search."""

import threading
import time
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from engine.config import Config
from engine.errors import PardosaError
from engine.index.cluster import Cluster, ClusterDownError
from engine.semantic.loading import ModelError, load_encoder

if TYPE_CHECKING:
    from engine.semantic.similarity import Reader

_FRESH_SECONDS = 2.0
_RETRY_SECONDS = 60.0


class VectorCache:
    """Safe to share between threads. A search waits `max_wait` seconds for an update, then takes what there is."""

    def __init__(
        self, cluster: Cluster, config: Config, say: Callable[[str], None], max_wait: float | None = None
    ) -> None:
        self._cluster, self._config, self._max_wait = cluster, config, max_wait
        self._say_once = lru_cache(16)(say)
        self._reader: Reader | None = None
        self._lock = threading.Lock()
        self._due = 0.0

    def reader(self) -> "Reader | None":
        if updating := self.update_if_due():
            updating.join(self._max_wait)
        return self._reader

    def update_if_due(self) -> threading.Thread | None:
        if not self._config.pardosa_semantic or time.monotonic() < self._due or not self._lock.acquire(blocking=False):
            return None
        updating = threading.Thread(target=self._update, daemon=True)
        updating.start()
        return updating

    def _update(self) -> None:
        rest = _RETRY_SECONDS
        try:
            self._reader = self._reader or self._load()
            self._reader.mirror.update()
            rest = _FRESH_SECONDS
            if not self._reader.mirror.neighbours:
                self._say_once("No page has vectors of this model yet. A crawl makes them, or: pardosa embed")
        except ModelError as error:
            self._say_once(str(error))
        except ClusterDownError:
            rest = _FRESH_SECONDS  # The search itself reports that.
        except PardosaError as error:
            self._say_once(f"Cannot read the vectors for search by meaning: {error}")
        finally:
            self._due = time.monotonic() + rest
            self._lock.release()

    def _load(self) -> "Reader":
        encoder = load_encoder(self._config, self._say_once)
        from engine.semantic.similarity import Reader

        return Reader(self._cluster, self._config, encoder)
