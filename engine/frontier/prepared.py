"""A statement that runs for very many rows. SQLAlchemy would spend longer on each row than the database does."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import sqlalchemy as sql


class Prepared:
    """The rows go to the driver as they are, so they may hold only numbers, text, bytes and None."""

    def __init__(self, statement: sql.Insert) -> None:
        self._statement = statement
        self._compiled: Any = None

    def execute(self, connection: sql.Connection, rows: Sequence[dict[str, Any]]) -> None:
        if self._compiled is None:
            self._compiled = self._statement.compile(connection, column_keys=list(rows[0]))
        compiled = self._compiled
        constants = {name: value for name, value in compiled.params.items() if name not in rows[0]}
        filled = [constants | row for row in rows]
        in_order = list(map(itemgetter(*compiled.positiontup), filled)) if compiled.positional else filled
        connection.exec_driver_sql(compiled.string, in_order)
