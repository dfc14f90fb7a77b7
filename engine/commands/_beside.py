"""The crawler that `serve` keeps beside it. It is started again if it ends."""

import os
import signal
import sys
import threading
import time

from engine import config as configuration
from engine.commands import main
from engine.commands._lifeline import Lifeline, when_cut
from engine.errors import PardosaError
from engine.frontier import seeds
from engine.stores import Stores

_POLL_SECONDS = 1.0
_LONGEST_PAUSE = 60.0
_STOP_SECONDS = 10.0  # A crawl loses nothing if it is cut short after this.


class CrawlerBeside:
    def __init__(self, stores: Stores) -> None:
        self.state = "starting"
        self.restarts = 0
        self._stores = stores
        self._lifeline = Lifeline()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._lifeline.cut()
        self._thread.join(_STOP_SECONDS + 5)

    def _supervise(self) -> None:
        pause = _POLL_SECONDS
        while not self._closed.is_set():
            if reason := self._reason_to_wait():
                self.state = "waiting for a first site"
                self._stores.say_once(reason)
                self._closed.wait(_POLL_SECONDS)
                continue
            started = time.monotonic()
            status = self._crawl()
            if not self._closed.is_set():
                pause = _POLL_SECONDS if time.monotonic() - started > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
                self.state = f"ended with status {status}, and about to start again"
                self.restarts += 1
                self._stores.say(f"The crawler ended with status {status}. It starts again in {pause:.0f} s.")
                self._closed.wait(pause)

    def _reason_to_wait(self) -> str | None:
        try:
            file = configuration.read_file()
            if (file.sites and not file.site_faults) or seeds.load_scope(self._stores.database).seeds:
                return None
        except PardosaError as error:
            return f"The crawler waits: {error}"
        if file.site_faults:
            return f"The crawler waits: {file.site_faults[0]}"
        return "There is nothing to crawl yet. Add a site with: pardosa crawl URL"

    def _crawl(self) -> int:
        self.state = "running"
        # In a session of its own, or it would take the terminal's Ctrl-C as a second, forced stop.
        return self._lifeline.run(
            __name__, self._stores.config, lambda line: self._stores.say(f"crawler: {line}"), start_new_session=True
        )


def _stop_with_parent() -> None:
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_STOP_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    when_cut(_stop_with_parent)
    sys.exit(main(["crawl", "--forever"]))
