"""Drops a view, an index, an empty table and a column that holds only nulls."""

from alembic import op

revision = "drop_unused"
down_revision = "initial"


def upgrade():
    op.execute("drop view user_ids")
    op.drop_index("orders_by_price")
    op.drop_table("drafts")
    op.drop_column("orders", "unused")
