"""What the review of slow changes needs, which code made each record, and a column for each meaning of `due_at`."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

HASH = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# In 0001, a URL's `due_at` below 1e7 was no time but a place in the queue, and None meant that it was refused.
_CONVERT_URLS = """
    UPDATE urls SET admitted = due_at IS NOT NULL, due_at = NULL,
    priority = CASE
        WHEN due_at IS NULL THEN 100 WHEN due_at = 0 THEN 0 WHEN due_at < 0.55 THEN 10 WHEN due_at < 0.7 THEN 20
        WHEN due_at < 0.78 THEN 30 WHEN due_at < 0.85 THEN 40 WHEN due_at < 0.92 THEN 50 WHEN due_at < 1 THEN 60
        WHEN due_at = 5e5 THEN 80 WHEN due_at * inlinks > 1e6 THEN 90 ELSE 70 END,
    cost = CASE
        WHEN due_at IS NULL OR due_at < 1 OR due_at = 5e5 THEN 0
        WHEN due_at * inlinks > 1e6 THEN due_at - 1 - 1e6 / inlinks ELSE due_at - 1 END
    WHERE due_at IS NULL OR due_at < 1e7
"""
# A host's was 0 for a submitted URL, and else a thousandth of the time since which it had waited.
_CONVERT_HOSTS = """
    UPDATE hosts SET priority = CASE WHEN due_at = 0 THEN 0 ELSE 1 END, due_at = due_at * 1000 WHERE due_at < 1e7
"""
_CONVERT_NOTES = (
    """UPDATE pages SET needs_javascript = true
    WHERE id IN (SELECT id FROM urls WHERE detail LIKE '%it seems to need JavaScript%')""",
    "UPDATE proposals SET is_replacement = true WHERE reason = 'replaced by a page with none of its links'",
)


def upgrade() -> None:
    op.add_column("pages", sa.Column("own_words", sa.Text()))
    op.add_column("hosts", sa.Column("accepted_at", sa.Double()))
    op.add_column("pages", sa.Column("expires_at", sa.Double()))
    op.add_column("urls", sa.Column("added_at", sa.Double()))
    op.add_column("urls", sa.Column("intact_at", sa.Double()))
    op.add_column("urls", sa.Column("recipe", HASH))
    op.add_column("urls", sa.Column("request", sa.LargeBinary()))
    op.add_column("urls", sa.Column("unlinked_at", sa.Double()))
    op.add_column("pages", sa.Column("needs_javascript", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("proposals", sa.Column("is_replacement", sa.Boolean(), nullable=False, server_default=sa.false()))
    for statement in _CONVERT_NOTES:
        op.execute(statement)
    _split_due_at()
    _rename()
    _add_verdicts()


def _add_verdicts() -> None:
    for name in ("waste", "notices"):
        op.add_column("hosts", sa.Column(name, sa.JSON()))
    op.add_column("pages", sa.Column("name_hash", HASH))
    for name in ("suspected", "spam"):
        op.add_column("pages", sa.Column(name, sa.Text()))
    for name in ("link_farm", "honest"):
        op.add_column("pages", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    suspected = sa.text("suspected IS NOT NULL")
    op.create_index("pages_suspected", "pages", ["host_id"], sqlite_where=suspected, postgresql_where=suspected)


def _split_due_at() -> None:
    op.drop_index("urls_queue", "urls")
    op.add_column("urls", sa.Column("admitted", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.add_column("urls", sa.Column("priority", sa.SmallInteger(), nullable=False, server_default="100"))
    op.add_column("urls", sa.Column("cost", sa.Double(), nullable=False, server_default="0"))
    op.execute(_CONVERT_URLS)
    op.create_index("urls_queue", "urls", ["host_id", "admitted", "priority", "due_at", "cost"])
    op.drop_index("hosts_due", "hosts")
    op.add_column("hosts", sa.Column("priority", sa.SmallInteger(), nullable=False, server_default="2"))
    op.execute(_CONVERT_HOSTS)
    has_work = sa.text("due_at IS NOT NULL")
    op.create_index("hosts_due", "hosts", ["priority", "due_at"], sqlite_where=has_work, postgresql_where=has_work)


def _rename() -> None:
    op.alter_column("hosts", "missing_gist", new_column_name="soft_404_hash")
    op.alter_column("hosts", "barren", new_column_name="no_new_content")
    op.alter_column("pages", "gist", new_column_name="soft_404_hash")
    op.alter_column("urls", "supplied", new_column_name="parts_version")
    op.alter_column("urls", "built", new_column_name="built_version")
    is_child = sa.text("via IS NOT NULL")
    op.drop_index("urls_guests", "urls")
    op.create_index("urls_children", "urls", ["id"], sqlite_where=is_child, postgresql_where=is_child)
    op.drop_index("ix_parts_id", "parts")
    op.rename_table("parts", "child_documents")
    op.create_index("ix_child_documents_id", "child_documents", ["id"])
