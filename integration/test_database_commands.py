"""CREATE, ALTER and DROP DATABASE, and the databases where no write budget applies."""

import pytest

from harness.principals import AGENT, principal
from harness.proxy import as_yaml
from harness.tenants import send_statement

NAMES = "select datname from pg_database where datname ~ '^(test_|other_|scratch)' order by 1"
FILL = "create table orders as select generate_series(1, 200000) id"


@pytest.fixture
def create_database(db):
    """Creates one as someone other than the principal, and drops all that a test leaves."""

    def drop_all():
        for (name,) in db.rows(NAMES):
            db.cluster.admin.execute(f"drop database {name} with (force)")

    def create(name, sql="select"):
        db.cluster.admin.execute(f"create database {name} owner app")
        connection = db.direct.in_database(name).wire()
        connection.ok(sql)
        connection.leave()

    db.cleanup.callback(drop_all)
    return create


@pytest.fixture
def start_agent(db, serve, create_database):
    def start(access="schema", **settings):
        config = as_yaml(upstream=db.url, principals=principal(AGENT))
        return serve(config=config, access=access, **settings).as_role(AGENT)

    return start


@pytest.mark.parametrize("access", ["schema", "unrestricted"])
def test_a_database_out_of_reach_cannot_be_touched(db, start_agent, create_database, access):
    create_database("other_project")
    client = start_agent(databases="test_*", access=access).wire()

    for sql in (
        "drop database other_project",
        'drop database if exists "other_project" with (force)',
        "create database other_new",
        "create database test_copy template = 'other_project'",
        "alter database other_project rename to test_mine",
        "alter database other_project connection limit 0",
        "revoke connect on database shop, other_project from public",
        "do $$ begin alter database other_project connection limit 0; end $$",
    ):
        error = client.query(sql).error
        assert (error.code, "`databases`" in error.message) == ("statement_denied", True), sql
    assert db.rows(NAMES) == [("other_project",)]


@pytest.mark.parametrize("protocol", ["simple", "extended"])
def test_dropping_a_database_counts_its_rows(db, start_agent, create_database, protocol):
    create_database("test_full", FILL)
    create_database("test_empty", "create table orders (id int)")
    client = start_agent(databases="test_*").wire()

    error = send_statement(client, "drop database test_full", protocol).error
    assert (error.code, error.detail["tables"]) == (
        "rows_dropped_limit",
        {"public.orders": {"dropped": 200_000}},
    )
    assert "disposable_databases" in error.message
    for name in "test_empty", "if exists test_missing":
        assert send_statement(client, f"drop database {name}", protocol).tags == ["DROP DATABASE"]
    assert db.rows(NAMES) == [("test_full",)]


def test_without_credentials_to_count_with_another_database_is_kept(db, serve, create_database):
    create_database("test_full", FILL)

    error = serve(access="schema").wire().query("drop database test_full").error

    assert (error.code, db.rows(NAMES)) == ("rows_dropped_limit", [("test_full",)])
    assert "cannot log in" in error.message


@pytest.mark.parametrize("protocol", ["simple", "extended"])
def test_a_database_that_the_principal_created_is_disposable(db, start_agent, protocol):
    agent = start_agent(databases="test_*")
    client = agent.wire()
    send_statement(client, "create database test_new template template0", protocol).succeeded()

    inside = agent.in_database("test_new").wire()
    inside.ok(f"{FILL}; delete from orders")
    inside.ok("do 'begin insert into orders values (1); commit; end'")
    inside.leave()

    send_statement(client, "drop database test_new", protocol).succeeded()
    assert db.rows(NAMES) == []


def test_a_name_does_not_inherit_ownership(start_agent, create_database, db):
    agent = start_agent(databases="test_*")
    client = agent.wire()
    client.ok("create database test_new")
    db.cluster.admin.execute("drop database test_new")
    create_database("test_new", FILL)

    inside = agent.in_database("test_new").wire()
    assert inside.query("delete from orders").error.code == "rows_changed_limit"
    inside.leave()
    assert client.query("drop database test_new").error.code == "rows_dropped_limit"


def test_disposable_databases_are_reachable_and_have_no_write_budget(
    db, start_agent, create_database
):
    create_database("scratch1", FILL)
    create_database("test_full", FILL)
    agent = start_agent(databases="test_*", disposable_databases="scratch*")

    inside = agent.in_database("scratch1").wire()
    inside.ok("update orders set id = 0; truncate orders")
    assert inside.query("drop database test_full").error.code == "rows_dropped_limit"
    assert (
        inside.query("alter database test_full rename to scratch2").error.code == "statement_denied"
    )
    inside.ok(FILL.replace("orders", "again"))
    inside.leave()

    client = agent.wire()
    client.ok("create database scratch2")
    client.ok("drop database scratch1")
    assert db.rows(NAMES) == [("scratch2",), ("test_full",)]
