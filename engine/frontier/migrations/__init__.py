"""Alembic migrations of the crawl state."""

from pathlib import Path

import sqlalchemy as sql
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from engine.errors import PardosaError


def upgrade(connection: sql.Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise PardosaError(f"the crawl state was written by a newer Pardosa, so upgrade this one ({error})") from None
