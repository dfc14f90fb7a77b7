"""Upgrades an older index beside `serve`, in a process of its own, so that searches do not share a core with it."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from engine import config as configuration
from engine.commands._lifeline import Lifeline, when_cut
from engine.commands._terminal import note
from engine.config import Config
from engine.errors import PardosaError
from engine.index.cluster import Cluster
from engine.index.migration import needs_upgrade, upgrade
from engine.index.schema import NewerIndexError
from engine.stores import Stores

_LOOK_SECONDS = 2.0
_RETRY_SECONDS = 30.0


@contextmanager
def upgrading(config: Config, cluster: Callable[[], Cluster], say: Callable[[str], None]) -> Iterator[None]:
    """Refuses a newer index. An older one is upgraded meanwhile, as soon as the cluster answers and allows it."""
    lifeline, over, say_once = Lifeline(), threading.Event(), lru_cache(16)(say)

    def is_needed() -> bool | None:
        try:
            return needs_upgrade(cluster(), _LOOK_SECONDS)
        except NewerIndexError:
            raise
        except PardosaError:
            return None  # The site reports an outage itself.

    def supervise(needed: bool | None) -> None:
        try:
            while needed is not False:
                if needed:
                    lifeline.run(__name__, config, say_once, start_new_session=True)
                if over.wait(_RETRY_SECONDS):
                    return
                needed = is_needed()
        except NewerIndexError as error:
            say(str(error))

    threading.Thread(target=supervise, args=(is_needed(),), daemon=True).start()
    try:
        yield
    finally:
        over.set()
        lifeline.cut()


if __name__ == "__main__":
    when_cut(lambda: os._exit(0))
    try:
        upgrade(Stores(configuration.load(), note))
    except PardosaError as error:
        sys.exit(f"The index is searched as it is, since it cannot be upgraded from here yet: {error}")
