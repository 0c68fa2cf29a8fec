"""doctor, as a tool and as a command."""

import json

import pytest

from harness.cluster import SUPERUSER, TRUSTED_USER
from harness.pgbouncer import start_pgbouncer
from harness.tls import Authority, TlsCluster
from harness.waiting import free_port


def checks_in(envelope):
    return {check["name"]: check for check in envelope["result"]["checks"]}


def test_doctor_shows_the_budgets_in_force_and_the_quota_left(db, mcp):
    client = mcp(
        db.as_role(TRUSTED_USER), statement_timeout="7s", quotas="[{per: 1000d, rows: 50}]"
    )
    client.sql("select generate_series(1, 20)")

    report = client.call("doctor")

    checks = checks_in(report)
    assert list(checks) == ["configuration", "connection", "version", "tls", "budgets", "role"]
    assert {check["status"] for check in checks.values()} == {"ok"}
    assert "--upstream" in checks["configuration"]["detail"]
    assert f"PostgreSQL {db.version}." in checks["version"]["detail"]
    assert "statement_timeout=7s" in checks["budgets"]["detail"]
    assert report.result["quotas"][0]["left"] == {"rows": 30}


@pytest.mark.one_server
def test_doctor_flags_a_strong_role_and_observe_mode(db, mcp):
    for client, name, said in [
        (mcp(), "role", "can write"),
        (mcp(db.as_role(SUPERUSER)), "role", "superuser"),
        (mcp(mode="observe"), "budgets", "observe"),
    ]:
        report = client.call("doctor")
        assert name in report.warning_codes
        assert said in checks_in(report)[name]["detail"]
        assert "create role" in report.result["least_privilege_sql"].lower()


@pytest.mark.one_server
def test_the_doctor_command_exits_with_its_verdict(db, pgtether):
    healthy = pgtether("doctor", "--upstream", db.url)
    down = pgtether("doctor", "--upstream", db.at("127.0.0.1", free_port()).url)
    as_json = pgtether("doctor", "--json", DATABASE_URL=db.url)

    assert (healthy.returncode, down.returncode, pgtether("doctor").returncode) == (0, 1, 2)
    assert "ok       budgets" in healthy.stdout
    assert "failed   connection" in down.stdout
    assert "DATABASE_URL" in checks_in(json.loads(as_json.stdout))["configuration"]["detail"]
    assert all("s3cret" not in run.stdout + run.stderr for run in (healthy, down, as_json))


def test_doctor_finds_the_powers_that_a_role_has_by_a_detour(db, mcp):
    name = TRUSTED_USER.name
    db.execute(f"create role other; alter role {name} noinherit", SUPERUSER)
    db.cleanup.callback(
        db.execute, f"drop owned by other; drop role other; alter role {name} inherit", SUPERUSER
    )
    db.execute("create table item (id int); create view items as table item")
    client = mcp(db.as_role(TRUSTED_USER))

    for change, said in [
        (f"grant other to {name}", "can only read"),
        ("grant delete on items to other", "can write to 1 tables"),
        ("grant pg_execute_server_program to other", "is in pg_execute_server_program"),
        ("alter role other superuser", "superuser"),
    ]:
        db.execute(change, SUPERUSER)
        check = checks_in(client.call("doctor"))["role"]
        assert said in check["detail"]
        assert (check["status"] == "ok") is (said == "can only read")


@pytest.mark.one_server
def test_doctor_fails_where_a_pooler_loses_the_budgets(db, pgtether):
    pooler = start_pgbouncer(
        db,
        pool_mode="transaction",
        server_reset_query_always="1",
        ignore_startup_parameters="options,extra_float_digits,statement_timeout,lock_timeout,"
        "idle_in_transaction_session_timeout,default_transaction_read_only",
    )

    undeclared = pgtether("doctor", "--upstream", pooler.url)
    misdeclared = pgtether("doctor", "--upstream", pooler.url, "--upstream-pooling", "session")

    assert (undeclared.returncode, misdeclared.returncode) == (1, 1)
    assert "the budgets would not hold" in undeclared.stdout
    assert "failed   budgets" in misdeclared.stdout
    assert "lock_timeout=0 (not " in misdeclared.stdout


@pytest.mark.one_server
def test_doctor_tells_whether_the_server_is_verified(db, pgtether, tmp_path):
    authority = Authority(tmp_path)
    cluster = TlsCluster(db.programs, authority)
    db.cleanup.callback(cluster.destroy)
    url = cluster.empty_database(db.cleanup).at("localhost").url

    for options, said in [
        ("sslmode=disable", "off"),
        ("sslmode=require", "on, unverified"),
        (f"sslmode=verify-full&sslrootcert={authority.root}", "on, with the server verified"),
    ]:
        report = pgtether("doctor", "--json", "--upstream", f"{url}?{options}").stdout
        assert checks_in(json.loads(report))["tls"]["detail"] == said
