"""Faults that a person can act on. Commands print them as one line, never as a traceback."""

import traceback

_NOT_THE_USERS = ("asyncio", "engine", "importlib", "pipelines", "scrapy", "twisted")


class PardosaError(Exception):
    """The message names the cause and, where there is one, the fix."""


def culprit(error: BaseException) -> str | None:
    """The class or function of a user's that Scrapy had called when the error was raised."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] not in _NOT_THE_USERS:
            owner = frame.f_locals.get("self")
            return (
                f"{module}.{frame.f_code.co_name}"
                if owner is None
                else f"{type(owner).__module__}.{type(owner).__name__}"
            )
    return None
