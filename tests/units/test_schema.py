from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from engine import config as configuration
from engine.frontier import tables
from engine.frontier.database import Database
from es_mappings import definition


def test_the_migrations_build_the_tables_that_the_code_describes():
    with Database(configuration.load()).read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_link_text_is_analysed_as_pages_are():
    pages, linked = (definition(kind)["settings"]["analysis"] for kind in ("web", "linked"))
    assert {part: {name: pages[part][name] for name in linked[part]} for part in linked} == linked
