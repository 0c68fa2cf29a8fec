"""A source and a target for sandboxes, and a look at what they leave on the target."""

from typing import Any

from harness.cluster import Database
from harness.mcp import McpClient
from harness.proxy import as_yaml
from harness.target import Role, Target

MAKER = Role("maker", "maker-s3cret")

_SHOP = """
create extension citext;
create table customer (id int primary key, tenant text, email citext);
comment on table customer is 'Who buys';
insert into customer values (1, 'acme', 'a@a'), (2, 'acme', 'b@a'), (3, 'globex', 'c@g');
"""


def databases(db: Database) -> list[str]:
    return [
        row[0] for row in db.rows("select datname from pg_database where datname ~ '^sandbox_'")
    ]


def leftovers(db: Database) -> list[str]:
    """The sandboxes' databases, and then their roles."""
    roles = db.rows("select rolname from pg_roles where rolname ~ '^sandbox_'")
    return databases(db) + [row[0] for row in roles]


def administer(db: Database, *statements: str) -> None:
    for statement in statements:
        db.cluster.admin.execute(statement)


def open_shop(db: Database) -> Database:
    """Fills `db` as a source, and makes its server fit to be a target."""

    def clean_up() -> None:
        administer(db, *(f"drop database if exists {name} with (force)" for name in databases(db)))
        administer(db, *(f"drop role if exists {name}" for name in leftovers(db)))
        administer(db, "drop owned by tenant_reader", f"drop role {MAKER.name}, tenant_reader")

    administer(
        db,
        f"create role {MAKER.name} login createdb createrole password '{MAKER.password}'",
        f"create role tenant_reader role {db.role.name}",
    )
    db.cleanup.callback(clean_up)
    db.execute(_SHOP)
    return db


def config(
    source: Target,
    target: Target | None = None,
    maker: Role = MAKER,
    principals: dict[str, object] | None = None,
    **settings: object,
) -> str:
    target = target or source
    return as_yaml(
        profiles={"scratch": target.as_role(maker).in_database("postgres").url, "shop": source.url},
        sandboxes={"profile": "scratch", "programs": target.programs} | settings,
        principals=principals or {},
    )


def clone(client: McpClient, **arguments: Any) -> str:
    return str(client.call("clone_database", **arguments).result["profile"])


def refusal(client: McpClient, **arguments: Any) -> tuple[str, str | None]:
    error = client.call("clone_database", **arguments).error
    return error["code"], error.get("side")


def profiles(client: McpClient) -> list[str]:
    return [profile["name"] for profile in client.call("list_profiles").result["profiles"]]
