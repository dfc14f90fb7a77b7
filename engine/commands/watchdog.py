"""Child processes that never outlive their parent.

The child holds one end of a pipe. However the parent dies, the system closes the other end, and the child hears of it.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from engine.config import Config, as_environment


class ParentWatchdog:
    def __init__(self) -> None:
        self._theirs, self._ours = os.pipe()

    def run(self, module_and_arguments: list[str], config: Config, say: Callable[[str], object], **options: Any) -> int:
        """Passes on each line that the child prints, and returns its exit status."""
        with subprocess.Popen(
            [sys.executable, "-P", "-m", *module_and_arguments],
            env=as_environment(config),
            stdin=self._theirs,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            **options,
        ) as child:
            for line in child.stdout or ():
                say(line.rstrip())
        return child.returncode

    def stop_children(self) -> None:
        os.close(self._ours)


def when_orphaned(stop: Callable[[], object]) -> None:
    """For the child."""

    def watch() -> None:
        os.read(0, 1)
        stop()

    threading.Thread(target=watch, daemon=True).start()
