"""Creates the tables of harness/tenants.py."""

import sqlalchemy as sa
from alembic import op

revision = "initial"
down_revision = None


def create_table(name, *columns):
    op.create_table(name, sa.Column("id", sa.Integer, primary_key=True), *columns)


def make_reference(name, target):
    return sa.Column(name, sa.Integer, sa.ForeignKey(target, ondelete="CASCADE"))


def upgrade():
    create_table("tenants")
    create_table("users", make_reference("tenant", "tenants.id"))
    create_table("products", sa.Column("price", sa.Integer))
    create_table(
        "orders",
        make_reference("user", "users.id"),
        sa.Column("product", sa.Integer),
        sa.Column("price", sa.Integer),
        sa.Column("note", sa.Text),
        sa.Column("unused", sa.Text),
    )


def downgrade():
    for name in "orders", "products", "users", "tenants":
        op.drop_table(name)
