"""Faults that a person can act on. Commands print them as one line, never as a traceback."""


class PardosaError(Exception):
    """The message names the cause and, where there is one, the fix."""


class UnreadableError(PardosaError):
    """One fetched document cannot be read. It costs that document only."""
