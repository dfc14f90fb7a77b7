from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from engine import config as configuration
from engine.frontier import tables
from engine.frontier.database import Database


def test_the_migrations_build_the_tables_that_the_code_describes():
    with Database(configuration.load()).read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
