"""What the review of slow changes needs, and which code and settings made each record."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

HASH = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("hosts", sa.Column("accepted_at", sa.Double()))
    op.add_column("pages", sa.Column("expires_at", sa.Double()))
    op.add_column("urls", sa.Column("added_at", sa.Double()))
    op.add_column("urls", sa.Column("intact_at", sa.Double()))
    op.add_column("urls", sa.Column("recipe", HASH))
    op.add_column("urls", sa.Column("request", sa.LargeBinary()))
