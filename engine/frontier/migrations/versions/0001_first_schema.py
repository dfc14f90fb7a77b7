"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

HASH = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "bans",
        sa.Column("id", HASH, autoincrement=False, nullable=False),
        sa.Column("pattern", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "facts",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "harvests",
        sa.Column("id", HASH, autoincrement=False, nullable=False),
        sa.Column("host_id", HASH, nullable=False),
        sa.Column("spent", sa.Integer(), server_default="0", nullable=False),
        sa.Column("progress", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_harvests_host_id"), "harvests", ["host_id"])
    op.create_table(
        "hosts",
        sa.Column("id", HASH, autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("root", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("run_id", sa.Integer(), nullable=True),
        sa.Column("abandoned_at", sa.Double(), nullable=True),
        sa.Column("server", sa.Text(), nullable=True),
        sa.Column("next_allowed_at", sa.Double(), server_default="0", nullable=False),
        sa.Column("crawl_delay", sa.Double(), server_default="0", nullable=False),
        sa.Column("missing_gist", HASH, nullable=True),
        sa.Column("barren", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "hosts_due",
        "hosts",
        ["due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        "hosts_leased",
        "hosts",
        ["run_id"],
        sqlite_where=sa.text("run_id IS NOT NULL"),
        postgresql_where=sa.text("run_id IS NOT NULL"),
    )
    op.create_table(
        "linked",
        sa.Column("id", HASH, autoincrement=False, nullable=False),
        sa.Column("digest", HASH, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "outlinks",
        sa.Column("id", HASH, autoincrement=False, nullable=False),
        sa.Column("targets", sa.LargeBinary(), nullable=False),
        sa.Column("kinds", sa.LargeBinary(), nullable=False),
        sa.Column("texts", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "pages",
        sa.Column("id", HASH, autoincrement=False, nullable=False),
        sa.Column("host_id", HASH, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("digest", HASH, nullable=True),
        sa.Column("lead", HASH, nullable=True),
        sa.Column("gist", HASH, nullable=True),
        sa.Column("text_digest", HASH, nullable=True),
        sa.Column("sketch", sa.LargeBinary(), nullable=True),
        sa.Column("canonical_id", HASH, nullable=True),
        sa.Column("word_count", sa.Integer(), server_default="0", nullable=False),
        sa.Column("private", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("learnt_from", sa.Integer(), nullable=True),
        sa.Column("merged_into", HASH, nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_pages_host_id"), "pages", ["host_id"])
    op.create_index(
        "pages_merged",
        "pages",
        ["merged_into"],
        sqlite_where=sa.text("merged_into IS NOT NULL"),
        postgresql_where=sa.text("merged_into IS NOT NULL"),
    )
    op.create_table(
        "parts",
        sa.Column("source_id", HASH, autoincrement=False, nullable=False),
        sa.Column("name", HASH, autoincrement=False, nullable=False),
        sa.Column("id", HASH, nullable=False),
        sa.Column("kind", sa.SmallInteger(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("digest", HASH, nullable=True),
        sa.Column("part", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("source_id", "name"),
    )
    op.create_index(op.f("ix_parts_id"), "parts", ["id"])
    op.create_table(
        "profiles",
        sa.Column("host_id", HASH, autoincrement=False, nullable=False),
        sa.Column("profile", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("host_id"),
    )
    op.create_table(
        "proposals",
        sa.Column("id", HASH, autoincrement=False, nullable=False),
        sa.Column("host_id", HASH, nullable=False),
        sa.Column("record", sa.LargeBinary(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("held", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_proposals_host_id"), "proposals", ["host_id"])
    op.create_table(
        "robots",
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("fetched_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("origin"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("alive_until", sa.Double(), nullable=False),
        sa.Column("focus", HASH, nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("counts", sa.JSON(), nullable=False),
        sa.Column("pages", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "seeds",
        sa.Column("id", HASH, autoincrement=False, nullable=False),
        sa.Column("seed", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "signals",
        sa.Column("id", HASH, autoincrement=False, nullable=False),
        sa.Column("signals", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "urls",
        sa.Column("id", HASH, autoincrement=False, nullable=False),
        sa.Column("host_id", HASH, nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("address", sa.Text(), nullable=True),
        sa.Column("role", sa.SmallInteger(), server_default="0", nullable=False),
        sa.Column("depth", sa.Integer(), server_default="0", nullable=False),
        sa.Column("hops", sa.Integer(), server_default="0", nullable=False),
        sa.Column("inlinks", sa.Integer(), server_default="0", nullable=False),
        sa.Column("referrer_id", HASH, nullable=True),
        sa.Column("doubtful", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("listed_at", sa.Double(), nullable=True),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), server_default="", nullable=False),
        sa.Column("visited_at", sa.Double(), nullable=True),
        sa.Column("history", sa.LargeBinary(), nullable=True),
        sa.Column("target_id", HASH, nullable=True),
        sa.Column("interval", sa.Double(), nullable=True),
        sa.Column("misses", sa.Integer(), server_default="0", nullable=False),
        sa.Column("failures", sa.Integer(), server_default="0", nullable=False),
        sa.Column("failing_since", sa.Double(), nullable=True),
        sa.Column("etag", sa.Text(), nullable=True),
        sa.Column("last_modified", sa.Text(), nullable=True),
        sa.Column("body_hash", HASH, nullable=True),
        sa.Column("removed_at", sa.Double(), nullable=True),
        sa.Column("supplied", sa.Integer(), server_default="0", nullable=False),
        sa.Column("built", sa.Integer(), server_default="0", nullable=False),
        sa.Column("via", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "urls_failing",
        "urls",
        ["host_id"],
        sqlite_where=sa.text("failing_since IS NOT NULL"),
        postgresql_where=sa.text("failing_since IS NOT NULL"),
    )
    op.create_index(
        "urls_guests",
        "urls",
        ["id"],
        sqlite_where=sa.text("via IS NOT NULL"),
        postgresql_where=sa.text("via IS NOT NULL"),
    )
    op.create_index("urls_queue", "urls", ["host_id", "due_at"])
    op.create_index(
        "urls_unbuilt",
        "urls",
        ["due_at"],
        sqlite_where=sa.text("supplied != built"),
        postgresql_where=sa.text("supplied != built"),
    )
