"""Blocking calls off the event loop, in threads that never delay the end of the process."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def in_thread(call: Callable[[], T]) -> asyncio.Future[T]:
    """Unlike `asyncio.to_thread`, a call that hangs on a dead server cannot hold up Ctrl-C."""
    future: Future[T] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            with suppress(RuntimeError):  # The loop has closed meanwhile.
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(future)
