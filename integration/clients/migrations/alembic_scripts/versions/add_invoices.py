"""Adds a table, two columns and an index. The volatile default of `token` rewrites `orders`."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import UUID

revision = "add_invoices"
down_revision = "initial"


def upgrade():
    op.create_table(
        "invoices",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("order_id", sa.Integer, sa.ForeignKey("orders.id")),
    )
    op.add_column("orders", sa.Column("status", sa.Text, nullable=False, server_default="new"))
    op.add_column("orders", sa.Column("token", UUID, server_default=sa.func.gen_random_uuid()))
    op.create_index("orders_by_status", "orders", ["status"])


def downgrade():
    op.drop_index("orders_by_status")
    op.drop_column("orders", "token")
    op.drop_column("orders", "status")
    op.drop_table("invoices")
