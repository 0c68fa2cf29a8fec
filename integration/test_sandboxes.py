"""Sandboxes: what a copy holds, who may use it, and when it is dropped."""

import json

import psycopg
import pytest

from harness.audit import pick, records
from harness.cluster import SUPERUSER
from harness.mcp import HttpClient
from harness.principals import AGENT, ANALYST, principal
from harness.sandboxes import (
    MAKER,
    administer,
    clone,
    config,
    databases,
    leftovers,
    open_shop,
    profiles,
    refusal,
)
from harness.target import Role
from harness.waiting import free_port, wait_until

TENANTS = """
create table payroll as select 1 as salary;
grant select on customer to tenant_reader;
alter table customer enable row level security;
create policy own on customer to tenant_reader using (tenant = current_setting('app.tenant'));
comment on policy own on customer is 'One tenant each';
"""


@pytest.fixture
def shop(db):
    return open_shop(db)


def test_a_clone_is_a_profile_until_it_is_deleted(shop, mcp):
    client = mcp(config=config(shop), max_sandboxes=2)
    empty, full = clone(client), clone(client, data=True, postgres_version=shop.version)
    assert sorted(profiles(client)) == sorted(["shop", empty, full])
    assert client.sql("select count(*) from customer", profile=empty).rows == [[0]]
    first = client.sql("select id from customer order by 1", profile=full, page_rows=2)
    assert [page.rows for page in client.pages(first)] == [[[1], [2]], [[3]]]
    assert "Who buys" in json.dumps(client.call("describe_schema", name="customer", profile=full))
    assert client.call("explain_query", sql="table customer", profile=full)["ok"]
    assert client.call("doctor", profile=full)["errors"] == []
    powers = "select current_user, rolsuper or rolcreatedb or rolcreaterole from pg_roles"
    assert client.sql(f"{powers} where rolname = user", profile=full).rows == [[full, False]]
    may_enter = f"select has_database_privilege('{empty}', '{full}', 'connect')"
    assert shop.value(may_enter) is False

    assert refusal(client)[0] == "sandbox_limit"
    assert refusal(client, profile=full)[0] == "invalid_argument"
    assert client.call("delete_database", profile=full)["ok"]
    assert client.sql("select 1", profile=full).code == "unknown_profile"
    assert leftovers(shop) == [empty, empty]


def test_a_reader_may_change_its_copy_but_not_the_source(shop, mcp):
    client = mcp(config=config(shop))
    name = clone(client, data=True)

    def write(sql, profile):
        return client.call("run_write", sql=sql, profile=profile, idempotency_key=sql + profile)

    migration = "alter table customer add note text; create table log (); delete from customer"
    assert write(migration, name)["ok"]
    assert client.sql("select count(note) + count(*) from customer", profile=name).rows == [[0]]
    assert write(migration, "shop").code == "readonly_violation"
    assert write("create role other", name).code == "statement_denied"
    assert not write(f"comment on role {name} is null", name)["ok"]
    assert shop.value("select count(*) from customer") == 3


@pytest.mark.one_server
def test_the_tools_are_listed_only_where_they_are_allowed(shop, mcp):
    tools = {"clone_database", "delete_database", "list_extensions", "run_write"}
    assert tools <= set(mcp(config=config(shop)).tools())
    assert not tools & set(mcp(config=config(shop), max_sandboxes=0).tools())
    assert not tools & set(mcp().tools())


@pytest.mark.one_server
def test_a_sandbox_is_its_creators_alone_and_the_target_nobodys(shop, serve):
    def both(**keys):
        return config(shop, principals=principal(AGENT, **keys) | principal(ANALYST))

    proxy = serve(config=both(), http="127.0.0.1:0")
    creator, other = HttpClient(proxy, AGENT.password), HttpClient(proxy, ANALYST.password)
    name = clone(creator)
    assert profiles(other) == ["shop"]
    assert other.sql("select 1", profile=name).code == "unknown_profile"
    assert other.call("delete_database", profile=name).code == "unknown_profile"
    assert creator.sql("select 1", profile="scratch").code == "unknown_profile"
    for database in ("scratch", "postgres", name):
        with pytest.raises(psycopg.OperationalError, match="is not one that"):
            proxy.as_role(AGENT).in_database(database).connect()

    first = creator.sql("select generate_series(1, 2)", profile=name, page_rows=1)
    proxy.reload(both(profiles=["shop", "scratch"]))
    assert [page.rows for page in creator.pages(first)] == [[[1]], [[2]]]
    assert creator.sql("select user", profile="scratch").rows == [[MAKER.name]]

    # What it could see then, it may not see now.
    proxy.reload(both(role="tenant_reader"))
    assert creator.sql("select 1", profile=name).code == "unknown_profile"
    assert creator.call("delete_database", profile=name)["ok"]


def test_a_copy_holds_only_what_the_principal_can_see(shop, mcp):
    shop.execute(TENANTS)

    def reader(settings):
        return mcp(
            config=config(
                shop, principals=principal(AGENT, role="tenant_reader", settings=settings)
            )
        )

    client = reader({"app.tenant": "acme"})
    assert refusal(client, data=True) == ("permission_denied", "source")
    assert leftovers(shop) == []
    reply = client.call("clone_database", data=True, exclude_tables=["payroll"])
    name = reply.result["profile"]
    assert [warning["code"] for warning in reply["warnings"]] == ["row_security"]
    assert client.sql("select id from customer order by 1", profile=name).rows == [[1], [2]]

    unpinnable = reader({"app.tenant": "acme", "search_path": "public"})
    assert refusal(unpinnable, data=True, exclude_tables=["payroll"])[0] == "permission_denied"


@pytest.mark.one_server
def test_nothing_but_a_sandbox_is_dropped(shop, mcp):
    unrecorded, replaced, newer = (f"sandbox_{digit * 16}" for digit in "012")
    administer(shop, f"create role {unrecorded}")
    for name, version in ((replaced, 1), (newer, 2)):
        record = {"name": name, "admin": MAKER.name, "database": 1, "expires": 1}
        comment = json.dumps(record | {"pgtether_sandbox_format": version})
        administer(
            shop, f"create role {name} admin {MAKER.name}", f"comment on role {name} is '{comment}'"
        )
    administer(
        shop,
        *(f"create database {name} owner {MAKER.name}" for name in (unrecorded, replaced, newer)),
    )

    client = mcp(config=config(shop))
    for name in (
        "shop",
        "scratch",
        "postgres",
        unrecorded,
        replaced,
        newer,
        "x; drop database shop",
    ):
        assert client.call("delete_database", profile=name).code == "unknown_profile"
    assert f"dropped {replaced}" in client.log
    assert sorted(databases(shop)) == [unrecorded, replaced, newer]


@pytest.mark.one_server
def test_a_sandbox_survives_a_restart_and_a_new_password(shop, mcp):
    first = mcp(config=config(shop))
    name = clone(first, data=True)
    first.process.kill()
    first.process.wait()
    administer(shop, f"alter role {MAKER.name} password 'rotated'")
    second = mcp(config=config(shop, maker=Role(MAKER.name, "rotated")))
    assert second.sql("select count(*) from customer", profile=name).rows == [[3]]


@pytest.mark.one_server
def test_a_copy_of_one_server_is_closed_to_the_agent_of_another(shop, mcp):
    name = clone(mcp(config=config(shop)), data=True)

    elsewhere = mcp(config=config(shop.at("127.0.0.1", free_port()), shop))

    assert elsewhere.sql("table customer", profile=name).code == "unknown_profile"


@pytest.mark.one_server
@pytest.mark.parametrize("restart", [False, True])
def test_a_sandbox_is_dropped_at_its_expiry(shop, mcp, restart):
    client = mcp(config=config(shop, ttl="1s"))
    name = clone(client)
    if restart:
        client.process.kill()
        client.process.wait()
        client = mcp(config=config(shop))
    wait_until(lambda: not leftovers(shop), "it is dropped")
    assert client.sql("select 1", profile=name).code == "unknown_profile"


@pytest.mark.one_server
def test_an_extension_that_needs_a_superuser_has_to_be_listed(shop, mcp):
    shop.execute("create schema tools; create extension pageinspect schema tools", SUPERUSER)
    installed = "select extname from pg_extension order by 1"

    client = mcp(config=config(shop, maker=SUPERUSER))
    offered = client.call("list_extensions").result
    assert "hstore" in [extension["name"] for extension in offered["extensions"]]
    assert "pageinspect" in offered["not_allowed"]
    assert refusal(client) == ("invalid_extensions", "target")
    without = {"exclude_extensions": ["pageinspect"]}
    assert refusal(client, extensions=["absent"], **without) == ("invalid_extensions", "target")
    name = clone(client, extensions=["hstore"], **without)
    assert client.sql(installed, profile=name).rows == [["citext"], ["hstore"], ["plpgsql"]]

    client = mcp(config=config(shop, maker=SUPERUSER, extensions=["page*"]))
    assert ["pageinspect"] in client.sql(installed, profile=clone(client)).rows


@pytest.mark.one_server
def test_the_audit_trail_names_each_sandbox_that_is_made_and_dropped(shop, mcp, tmp_path):
    trail = tmp_path / "audit.jsonl"
    client = mcp(config=config(shop), audit=trail)

    name = clone(client)
    client.call("delete_database", profile=name)

    found = records(trail, 3, sandbox=name, principal="agent", outcome="ok")
    assert [pick(each, "event", "tool", "profile") for each in found] == [
        ("operation", None, "shop"),
        ("tool_call", "clone_database", None),
        ("tool_call", "delete_database", None),
    ]
    assert "s3cret" not in trail.read_text()


def test_tables_are_left_out_by_the_names_that_describe_schema_takes(shop, mcp):
    shop.execute(
        'create schema "Sales"; create table "Sales"."Le""ad*" (); create table "Sales".kept (); '
        "create table event (n int) partition by list (n); "
        "create table first_event partition of event default"
    )
    client = mcp(config=config(shop))

    error = client.call("clone_database", exclude_tables=["event", "absent"]).error
    name = clone(client, exclude_tables=["sales.le*", "event"])

    assert (error["code"], '"absent"' in error["message"]) == ("invalid_argument", True)
    listed = [row[0] for row in client.call("describe_schema", profile=name).rows]
    assert '"Sales".kept' in listed and "customer" in listed
    assert [table for table in listed if "event" in table or "Le" in table] == []
