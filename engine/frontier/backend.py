"""What differs between the databases that can hold a crawl state. All else is one body of SQL."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import sqlalchemy as sql

from engine.errors import PardosaError

T = TypeVar("T")


class StateError(PardosaError):
    """The database cannot be used just now. The failed transaction was stored whole or not at all."""


class ConflictError(StateError):
    """The transaction gave way to another, and can be run again at once."""


class Backend(ABC):
    name: str  # Holds no password.
    engine: sql.Engine

    @abstractmethod
    def now(self) -> float:
        """The clock that all who share the state go by."""

    @abstractmethod
    def exclusive(self, purpose: str) -> AbstractContextManager[object]:
        """A lock among all who share the state. It ends with its holder."""

    @abstractmethod
    def begin_writing(self, connection: sql.Connection, *, alone: bool) -> None:
        """Waits for the transaction's turn."""

    @abstractmethod
    async def run(self, transaction: Callable[[], T]) -> T:
        """Runs it so that the event loop goes on while it waits for the database."""

    @abstractmethod
    def insert(self, table: sql.Table) -> Any:
        """An INSERT that knows ON CONFLICT."""

    def prepare(self, connection: sql.Connection) -> None:  # noqa: B027
        """Makes room for the tables."""

    def confirm_locks(self) -> None:  # noqa: B027
        """Raises `StateError` if a lock that this process relies on has passed to another."""

    def explain(self, error: BaseException) -> StateError:
        return StateError(f"cannot use the crawl state {self.name}: {' '.join(str(error).split())}")
