"""Quotas, and the SQLite file that keeps them."""

import json
import signal
import sqlite3
import stat
import time
from contextlib import closing

import pytest

from harness.cluster import MD5_USER
from harness.messages import SYNC, bind, execute, parse, query, run
from harness.principals import AGENT, ANALYST, AUDITOR, principal
from harness.proxy import as_yaml
from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.one_server


def quota(**limits):
    """Over so long a window that no test sees its end."""
    return json.dumps([{"per": "365d", **limits}])


def statements_granted(client, most=50):
    return sum(not client.query("select 1").errors for _ in range(most))


def stored_statements(file):
    with closing(sqlite3.connect(file)) as state:
        return state.execute("select sum(statements) from quota_usage").fetchone()[0]


def test_statements_count_across_connections_and_protocols(serve):
    proxy = serve(quotas=quota(statements=5))
    first, second = proxy.wire(), proxy.wire()
    first.ok("select 1; select 2")
    first.extended("select 3").succeeded()
    first.leave()

    replies = second.exchange(run("select 4"), run("select 5"), run("select 6"), SYNC)

    assert replies.rows == [("4",), ("5",)]
    assert (replies.error.sqlstate, replies.error.code) == ("54000", "quota_exceeded")
    assert (replies.error.detail["limit"], replies.error.detail["observed"]) == (5, 6)
    assert proxy.wire().query("select 1").summary == "E(54000) Z(I)"
    assert proxy.as_role(MD5_USER).wire().value("select 1") == "1"


@pytest.mark.parametrize(
    ("sql", "kind"), [("select generate_series(1, 7)", "D"), ("copy seven to stdout", "d")]
)
def test_rows_run_out_in_mid_result(db, serve, sql, kind):
    db.execute("create table seven as select generate_series(1, 7)")
    proxy = serve(quotas=quota(rows=10))
    proxy.wire().ok(sql)

    cut = proxy.wire().query(sql)

    assert len(cut.of(kind)) == 3
    assert cut.error.code == "quota_exceeded"
    assert not cut.tags
    assert proxy.wire().query("select 1").error.code == "quota_exceeded"


def test_rows_count_across_the_fetches_of_a_portal(serve):
    client = serve(quotas=quota(rows=10)).wire()
    fetches = [execute(rows=4)] * 4

    replies = client.exchange(parse("select generate_series(1, 99)"), bind(), *fetches, SYNC)

    assert replies.summary == "1 2 D*4 s D*4 s D*2 E(54000) Z(I)"


def test_bytes_run_out_in_mid_result_and_the_write_is_undone(db, serve):
    db.execute("create table notes (line text)")
    client = serve(quotas=quota(bytes="10kB"), access="read-write").wire()
    insert = "insert into notes select repeat('x', 1000) from generate_series(1, 6) returning *"
    whole = client.ok(insert)

    cut = client.query(insert)

    assert cut.error.code == "quota_exceeded"
    assert 9 * 1024 < sum(row.size for row in whole.of("D") + cut.of("D")) <= 10 * 1024
    assert db.value("select count(*) from notes") == 6


def test_time_runs_out_in_mid_statement_but_not_while_idle(db, serve):
    proxy = serve(quotas=quota(time="1s"))
    first, second = proxy.wire(), proxy.wire()
    first.ok("begin")
    assert first.stays_silent(1.1)
    first.ok("commit")

    for client in (first, second):
        client.send(query("select pg_sleep(25)"))

    for client in (first, second):
        replies = client.read_until()
        assert replies.error.code == "quota_exceeded"
        assert "1s of database time" in replies.error.message
        assert replies.status == "I"
    assert first.query("select 1").summary == "E(54000) Z(I)"


def test_retry_after_s_is_the_end_of_the_window(serve):
    client = serve(quotas="[{per: 2s, statements: 1}]").wire()
    error = next(error for _ in range(5) for error in client.query("select 1").errors)
    wait = error.detail["retry_after_s"]
    assert 1 <= wait <= 2
    assert f"retry in {wait}s" in error.message

    time.sleep(wait)

    assert client.value("select 1") == "1"


@pytest.mark.parametrize("limits", [{"statements": 3}, {"rows": 1}], ids=["statements", "rows"])
@pytest.mark.parametrize(("ending", "kept"), [("commit", 1), ("rollback", 0)])
def test_commit_and_rollback_are_never_refused(db, serve, limits, ending, kept):
    db.execute("create table orders (id int)")
    proxy = serve(quotas=quota(**limits), access="read-write")
    client = proxy.wire()
    client.ok("begin; savepoint start; insert into orders values (1) returning id")
    assert proxy.wire().query("select 1").error.code == "quota_exceeded"

    assert client.extended(ending).succeeded().tags == [ending.upper()]

    assert db.value("select count(*) from orders") == kept


def test_tenant_quota_is_shared_by_its_principals_only(db, serve):
    quotas = [
        {"per": "365d", "statements": 4},
        {"per": "365d", "statements": 6, "scope": "tenant"},
    ]
    principals = principal(AGENT, tenant="acme") | principal(ANALYST, tenant="acme")
    principals |= principal(AUDITOR, tenant="globex")
    config = as_yaml(upstream=db.url, principals=principals)
    proxy = serve(config=config, quotas=json.dumps(quotas))
    clients = [proxy.as_role(role).wire() for role in (AGENT, ANALYST, AUDITOR)]

    assert [statements_granted(client) for client in clients] == [4, 2, 4]
    assert "tenant's quota" in clients[1].query("select 1").error.message


def test_reload_changes_the_limit_and_keeps_the_count(serve):
    def config(statements):
        return as_yaml(policies={"default": {"quotas": json.loads(quota(statements=statements))}})

    proxy = serve(config=config(3))
    client = proxy.wire()
    assert statements_granted(client) == 3

    proxy.reload(config(5))

    assert statements_granted(client) == 2


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_quota_survives_a_restart(serve, tmp_path, ending):
    file = tmp_path / "new" / "state.db"
    proxy = serve(quotas=quota(statements=5), state=file)
    assert statements_granted(proxy.wire(), 3) == 3
    if ending == signal.SIGKILL:
        wait_until(lambda: stored_statements(file) == 3, "the count is stored")

    proxy.signal(ending)
    proxy.process.wait(PATIENCE_S)

    assert statements_granted(serve(quotas=quota(statements=5), state=file).wire()) == 2
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_two_processes_share_one_file(serve, tmp_path):
    file = tmp_path / "state.db"
    clients = [serve(quotas=quota(statements=450), state=file).wire() for _ in range(2)]

    for client in clients:
        client.send(query("select pg_sleep(0.002)") * 200)
    for client in clients:
        client.read_until("Z", 200).succeeded()

    wait_until(lambda: stored_statements(file) == 400, "both counts are stored")
    assert statements_granted(serve(quotas=quota(statements=450), state=file).wire(), 60) == 50
    wait_until(lambda: stored_statements(file) == 450, "the last count is stored")
    # Asking once a second, neither could use up by itself what it last saw was left.
    for client in clients:
        assert any(client.query("select 1").errors or time.sleep(1) for _ in range(10))


def test_locked_file_fails_closed_and_loses_nothing(serve, tmp_path):
    file = tmp_path / "state.db"
    proxy = serve(quotas=quota(statements=100_000), state=file)
    client = proxy.wire()
    outcomes = []

    def is_refused():
        outcomes.append(client.query("select 1").errors)
        return outcomes[-1]

    with closing(sqlite3.connect(file)) as other:
        other.execute("begin immediate")
        wait_until(is_refused, "statements are refused")
    assert "state store is unavailable" in outcomes[-1][0].message

    wait_until(lambda: not is_refused(), "statements run again")
    wait_until(lambda: stored_statements(file) == outcomes.count([]), "every one is counted")


@pytest.mark.parametrize(
    ("change", "cause"),
    [("pragma user_version = 2", "format version 2"), ("pragma application_id = 7", "not a pgte")],
)
def test_file_of_another_version_or_program_is_refused(serve, tmp_path, change, cause):
    file = tmp_path / "state.db"
    proxy = serve(quotas=quota(statements=5), state=file)
    with closing(sqlite3.connect(file)) as state:
        state.execute(change)
    later = serve(config="{}", state=file)

    assert cause in later.try_reload(f"policies: {{default: {{quotas: {quota(rows=1)}}}}}")

    assert later.wire().ok("select 1 union select 2")
    assert proxy.wire().value("select 1") == "1"


def test_no_file_is_made_without_a_quota(serve, tmp_path):
    serve(state=tmp_path / "state.db").wire().ok("select 1")

    assert not (tmp_path / "state.db").exists()
