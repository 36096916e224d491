"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table("tierwise_version", sa.Column("version", sa.Integer, nullable=False))
    op.create_table(
        "tierwise_tallies",
        sa.Column("span", sa.Text, primary_key=True),
        sa.Column("start_s", sa.BigInteger, primary_key=True),
        sa.Column("labels", sa.Text, primary_key=True),
        sa.Column("counts", sa.Text, nullable=False),
    )
    op.create_table(
        "tierwise_visits",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("day_s", sa.BigInteger, nullable=False, index=True),
        sa.Column("state", sa.Text, nullable=False),
    )
    op.create_table(
        "tierwise_labels",
        sa.Column("day_s", sa.BigInteger, primary_key=True),
        sa.Column("field", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, primary_key=True),
    )
