"""A principal's role and settings, against real row-level security."""

import pytest

from harness import oids
from harness.cluster import OWNER, SUPERUSER
from harness.messages import SYNC, function_call, run
from harness.principals import AGENT, ANALYST, principal
from harness.proxy import as_yaml

WHAT_IT_SEES = "select current_user || ' sees ' || string_agg(tenant, ',') from orders"

CHANGES = [
    "set app.tenant = 'globex'",
    'set session "APP"."Tenant" to \'globex\'',
    "begin; set local app.tenant = 'globex'; table orders; commit",
    "set U&\"app.tenan\\0074\" = 'globex'",
    "set role app",
    "set role none",
    "set role = 'app'",
    "set session authorization app",
    "select set_config('app.tenant', 'globex', true), tenant from orders",
    "select pg_catalog.set_config('APP.TENANT', 'globex', false)",
    "select set_config('role', 'none', false)",
    "select set_config('app.' || 'tenant', 'globex', false)",
    "select set_config(name, 'globex', false) from (values ('app.tenant')) as given (name)",
    "update pg_settings set setting = 'globex' where name = 'app.tenant'",
    "prepare p as select set_config($1, 'globex', false)",
    "do $$ begin execute 'set app.tenant = globex'; end $$",
    "create function f() returns text set app.tenant = 'globex' return (select 'x')",
    "select query_to_xml('select set_config(''role'', ''app'', true)', true, true, '')",
]

RESETS = [
    "reset app.tenant",
    "set app.tenant to default",
    "reset role",
    "reset session authorization",
    "set session authorization default",
    "reset all",
    "discard all",
]


@pytest.fixture(params=["none", "session"], ids=["at_startup", "by_set"])
def proxy(request, db, serve):
    db.execute(
        f"""
        do $$ begin create role reader; exception when duplicate_object then end $$;
        grant reader to {OWNER.name}
        """,
        SUPERUSER,
    )
    db.execute("""
        create table orders as select unnest(array['acme', 'globex']) as tenant;
        alter table orders enable row level security;
        create policy own on orders using (tenant = current_setting('app.tenant'));
        grant select on orders to reader;
        create function become(tenant text) returns text
          return set_config('app.tenant', tenant, false)
    """)
    config = as_yaml(
        upstream=db.url,
        upstream_pooling=request.param,
        policies={"default": {"access": "schema"}},
        principals=principal(AGENT, role="reader", settings={"app.tenant": "acme"})
        | principal(ANALYST, role="reader", settings={"app.tenant": "globex"}),
    )
    return serve(config=config)


def test_sql_cannot_change_them(proxy):
    client = proxy.as_role(AGENT).wire()
    assert proxy.as_role(ANALYST).wire().value(WHAT_IT_SEES) == "reader sees globex"

    for sql in CHANGES:
        refusal = client.query(sql)
        assert (refusal.error.code, refusal.rows) == ("statement_denied", []), sql
        client.ok("rollback")
        assert client.value(WHAT_IT_SEES) == "reader sees acme", sql
    for refusal in (
        client.extended("select set_config($1, 'globex', false)", "app.tenant"),
        client.exchange(function_call(oids.SET_CONFIG, "app.tenant", "globex", "f")),
    ):
        assert refusal.error.code == "statement_denied"
    client.ok("set app.other = 1; select set_config('work_mem', '5MB', false)")
    assert client.value(WHAT_IT_SEES) == "reader sees acme"


def test_resets_restore_them(proxy):
    client = proxy.as_role(AGENT).wire()

    for sql in RESETS:
        for send in (client.query, client.extended):
            send(sql).succeeded()
            assert client.value(WHAT_IT_SEES) == "reader sees acme", sql
        if sql != "discard all":
            assert client.value(f"{sql}; {WHAT_IT_SEES}") == "reader sees acme", sql


def test_rollback_does_not_undo_the_restoring(proxy):
    client = proxy.as_role(AGENT).wire()

    for sql in RESETS:
        for between in ([], ["rollback"], ["begin", "rollback"], ["begin", "rollback and chain"]):
            batch = [run(statement) for statement in (sql, *between, WHAT_IT_SEES)]
            seen = client.exchange(*batch, SYNC).succeeded().rows
            assert seen == [("reader sees acme",)], (sql, between)
            client.ok("rollback")
        client.exchange(run(sql), run("begin"), SYNC).succeeded()
        assert client.value(f"rollback; {WHAT_IT_SEES}") == "reader sees acme", sql


def test_startup_parameters_cannot_change_them(proxy):
    agent = proxy.as_role(AGENT)

    for parameter in (
        ("app.tenant", "globex"),
        ("App.Tenant", "globex"),
        ("options", "-c app.tenant=globex"),
        ("options", "--role=app"),
        # The server reads these as switches run together.
        ("options", "-ecapp.tenant=globex"),
        ("options", "-ecrole=app"),
        ("role", "none"),
        ("session_authorization", "app"),
    ):
        assert agent.try_login(parameter).error.sqlstate == "42501", parameter
    assert agent.wire(options="-c app.tenant=acme").value(WHAT_IT_SEES) == "reader sees acme"


def test_next_client_of_a_pooled_connection_has_them_again(proxy):
    first = proxy.as_role(AGENT).wire()
    # The proxy cannot see into a function that is already in the database.
    first.ok("select become('globex')")
    first.leave()

    second = proxy.as_role(AGENT).wire()

    assert second.pid == first.pid
    assert second.value(WHAT_IT_SEES) == "reader sees acme"
