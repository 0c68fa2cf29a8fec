"""The audit file, and `pgtether audit`."""

import json
import os
import resource
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from harness.audit import WATCHED, Operator, pick, records
from harness.mcp import HttpClient
from harness.messages import SYNC, bind, execute, parse, query, run
from harness.principals import AGENT, principal
from harness.proxy import as_yaml, assert_memory_below, binary, peak_memory
from harness.target import Role
from harness.waiting import PATIENCE_S, wait_until

one_server = pytest.mark.one_server


@pytest.fixture
def trail(tmp_path):
    return tmp_path / "trail.jsonl"


def statements(trail, count, *keys):
    return [pick(record, *keys) for record in records(trail, count, event="statement")]


def stop(proxy):
    proxy.signal(signal.SIGTERM)
    assert proxy.process.wait(PATIENCE_S) == 0


def test_a_record_says_who_ran_what_and_how_it_went(db, serve, trail):
    config = as_yaml(upstream=db.url, principals=principal(AGENT, tenant="acme"))
    proxy = serve(config=config, audit=trail, max_rows=10)
    proxy.as_role(Role("agent", "a-wrong-guess")).try_login()
    client = proxy.as_role(AGENT).wire()

    whole = client.query("select pg_sleep(0.05), n from generate_series(1, 3) n")
    cut = client.query("select generate_series(1, 25)")

    first, second = records(trail, 2, event="statement")
    refused, login = records(trail, event="login")
    assert pick(refused, "principal", "outcome", "sqlstate") == ("agent", "refused", "28P01")
    assert pick(login, "outcome", "session") == ("ok", first["session"])
    assert pick(first, "v", "principal", "tenant", "profile") == (1, "agent", "acme", "default")
    assert pick(first, "outcome", "rows", "rows_read") == ("ok", 3, 3)
    assert first["bytes"] == first["bytes_read"] == sum(row.size for row in whole.of("D"))
    assert first["duration_ms"] >= 150 and len(first["policy_version"]) == 16
    assert abs(datetime.fromisoformat(first["time"]) - datetime.now(UTC)) < timedelta(minutes=1)
    assert pick(second, "outcome", "code", "limit", "rows") == ("tripped", "row_limit", 10, 10)
    assert second["rows_read"] == 25 and second["trace_id"] == cut.error.detail["trace_id"]
    assert "a-wrong-guess" not in trail.read_text() and AGENT.password not in trail.read_text()
    assert trail.stat().st_mode & 0o777 == 0o600


def test_each_statement_of_a_script_or_a_pipeline_gets_its_own_outcome(db, serve, trail):
    db.execute("create table t (n int primary key); create table u (n int unique deferrable)")
    client = serve(audit=trail, access="read-write", max_rows_inserted=2).wire()
    insert = "insert into t values ($1)"

    client.query("insert into t values (1), (2); select n / 0 from t; select 'unreached'")
    client.exchange(run(insert, "1"), run(insert, "2"), run(insert, "2"), run(insert, "3"), SYNC)
    client.exchange(run(insert, "1"), run("drop table t"), SYNC)
    client.query("with w as (insert into t values (1), (2), (3)) select")
    client.query("select; selec")
    client.extended("table missing")
    client.exchange(parse("select 'only prepared'", "s"), SYNC)
    client.exchange(parse("values (1), (2), (3)"), bind(), execute(rows=2), execute(), SYNC)
    client.query("set constraints all deferred; insert into u values (1), (1)")

    assert statements(trail, 15, "sql", "outcome", "sqlstate", "rows", "rows_changed") == [
        ("insert into t values (?), (?);", "ok", None, 0, 2),
        ("select n / ? from t;", "error", "22012", 0, None),
        (insert, "ok", None, 0, 1),
        (insert, "ok", None, 0, 1),
        (insert, "error", "23505", 0, None),
        (insert, "aborted", None, 0, None),
        (insert, "ok", None, 0, 1),
        ("drop table t", "tripped", "42501", 0, None),
        ("with w as (insert into t values (?), (?), (?)) select", "tripped", "54000", 1, 3),
        ("select; selec", "error", "42601", 0, None),
        ("table missing", "error", "42P01", 0, None),
        ("values (?), (?), (?)", "ok", None, 2, None),
        ("values (?), (?), (?)", "ok", None, 1, None),
        ("set constraints all deferred;", "ok", None, 0, None),
        ("insert into u values (?), (?)", "error", "23505", 0, 2),
    ]


@one_server
def test_what_ends_a_session_is_recorded(db, serve, trail):
    proxy = serve(audit=trail, idle_in_transaction_timeout="100ms")
    proxy.wire().ok("begin")
    assert records(trail, 1, event="refusal", code="idle_in_transaction_timeout")

    client = proxy.wire()
    client.send(query("select pg_sleep(60)"))
    db.wait_until_sleeping(client.pid)
    client.close()
    assert records(trail, 1, sql="select pg_sleep(?)", outcome="aborted")


@one_server
def test_observe_mode_records_what_would_have_tripped(serve, trail):
    serve(audit=trail, mode="observe", max_rows=1, max_cost=0.001).wire().ok("values (1), (2)")

    keys = "outcome", "mode", "code", "rows"
    assert statements(trail, 1, *keys) == [("ok", "observe", "cost_limit", 2)]
    assert records(trail, 1, event="refusal", code="row_limit")


@one_server
def test_data_stays_out_by_default(serve, trail):
    client = serve(audit=trail).wire()

    client.query("select 'hush', $x$hush$x$, E'\\'hush', U&'hush', 987654321 /* hush */ -- hush")
    client.extended("select $1::int", "hush")
    client.query("select 'hush")
    client.query(b'select 1 as "\xff\n"')
    client.query(f"select '{'hush' * 20_000}'")
    client.query("SELECT  1 in (1, 2, 3);")
    client.extended("select 2 in ($1)", "1")

    found = records(trail, 7, event="statement")
    assert [record["sql"] for record in found[:5]] == [
        "select ?, ?, ?, ?, ?",
        "select $1::int",
        "select ?",
        'select ? as "\ufffd\n"',
        "select ?",
    ]
    assert found[4]["sql_truncated"]
    assert found[5]["digest"] == found[6]["digest"] != found[1]["digest"]
    assert "hush" not in trail.read_text()


@one_server
def test_literals_can_be_asked_for_but_passwords_never(serve, trail):
    client = serve(audit=trail, audit_literals=True).wire()

    client.extended("select 'shown', $1::int, $2::text", "word", None)
    for sql in (
        "alter role x PASSWORD 'hush'",
        "create user x password hush-hush",
        'alter user x encrypted password "hush"',
        "do $$ begin execute 'alter role x password ''hush'''; end $$",
        "create subscription s connection 'postgres://app:hush@db' publication p",
        "create user mapping for x server s options (password 'hush')",
    ):
        client.query(sql)
    client.extended("select $1::int as password", "hush")
    client.extended("select $1::int", "password=hush")

    first = records(trail, 9, event="statement")[0]
    assert pick(first, "sql", "parameters") == ("select 'shown', $1::int, $2::text", ["word", None])
    assert '"word"' in first["error"]
    assert "hush" not in trail.read_text()


@one_server
def test_rotation_and_a_stop_lose_nothing(serve, trail):
    proxy = serve(audit=trail, workers=2, config="")
    clients = [proxy.wire(), proxy.wire()]
    rotated = trail.with_suffix(".1")

    for step in range(200):
        clients[step % 2].ok("select")
        if step == 100:
            trail.rename(rotated)
            assert "failed" in proxy.try_reload("not: a configuration")
    stop(proxy)

    before, after = (records(path, event="statement") for path in (rotated, trail))
    assert len({record["trace_id"] for record in before + after}) == len(before + after) == 200
    assert len(after) >= 99


@one_server
def test_a_full_disk_is_told_and_records_wait(serve):
    proxy = serve(**WATCHED)
    operator, client, trail = Operator(proxy), proxy.wire(), proxy.folder / "audit.jsonl"
    resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE, (5000, resource.RLIM_INFINITY))

    for _ in range(50):
        client.ok("select")
    proxy.wait_for_log("cannot write audit records")
    assert operator.request("/readyz")[0] == 503
    assert "not reaching their file" in operator.do("status")

    resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert len(records(trail, 50, event="statement")) == 50
    wait_until(lambda: operator.request("/readyz")[0] == 200, "the proxy is ready")


@one_server
def test_a_reload_does_not_tear_the_line_that_a_full_disk_cut(serve, trail):
    proxy = serve(audit=trail, config="")
    resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE, (5000, resource.RLIM_INFINITY))
    proxy.wire().ok(f"select {'true and ' * 1000} true")
    proxy.wait_for_log("cannot write audit records")

    proxy.reload()
    resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    assert len(records(trail, 1, event="statement")) == 1


class StalledFile:
    """A proxy whose audit file is a pipe that nobody reads, until `resume`."""

    def __init__(self, db, serve, trail, **settings):
        self._db, self._trail, self._pipe = db, trail, trail.with_suffix(".pipe")
        os.mkfifo(self._pipe)
        db.cleanup.callback(os.close, os.open(self._pipe, os.O_RDONLY | os.O_NONBLOCK))
        config = as_yaml(upstream=db.url, principals=principal(AGENT))
        self.proxy = serve(config=config, **WATCHED | {"audit": self._pipe} | settings)
        self.operator = Operator(self.proxy)

    def fill(self):
        self.proxy.wire().ok(f"select 1 as {'x' * 60_000}; select 1 as {'x' * 60_000}")

    def resume(self):
        with self._trail.open("wb") as output:
            reader = subprocess.Popen(["cat", self._pipe], stdout=output)
        self._db.cleanup.callback(reader.wait)
        self._db.cleanup.callback(reader.kill)
        # This record comes behind all that have waited.
        self.operator.do("resume", "--all")
        records(self._trail, 1, event="admin")
        wait_until(lambda: self.operator.request("/readyz")[0] == 200, "the proxy is ready")


HEAVY = f"select length('{'x' * 65_000}')"


@one_server
def test_a_stalled_file_holds_statements_up_and_then_refuses_them(db, serve, trail):
    stalled = StalledFile(db, serve, trail)
    client, committer = stalled.proxy.wire(), stalled.proxy.wire()
    committer.ok("begin")
    stalled.fill()

    ran = 0
    while not (replies := client.query(HEAVY)).errors:
        ran += 1

    assert ran * len(HEAVY) < 17 << 20
    assert "the audit file is not taking" in replies.error.message
    assert (replies.error.code, replies.error.detail["retry_after_s"]) == ("concurrency_limit", 1)
    assert committer.ok("commit").tags == ["COMMIT"]
    assert stalled.operator.request("/readyz")[0] == 503
    stalled.resume()
    client.ok("select 'again', 1")
    assert records(trail, 1, sql="select ?, ?")
    assert len(records(trail, sql="select length(?)", outcome="ok")) == ran


@one_server
def test_a_stalled_file_refuses_calls_that_run_no_statement(db, serve, trail):
    stalled = StalledFile(db, serve, trail)
    agent = HttpClient(stalled.proxy, AGENT.password)
    first = agent.sql("values (1), (2)", page_rows=1)
    stalled.fill()
    wait_until(lambda: stalled.operator.request("/readyz")[0] == 503, "records are overdue")

    assert "the audit file is not taking" in agent.fetch(first).error["message"]
    stalled.resume()
    assert agent.fetch(first).rows == [[2]]


@one_server
def test_what_is_never_refused_cannot_fill_the_memory(db, serve, trail, pgtether):
    stalled = StalledFile(db, serve, trail)
    client = stalled.proxy.wire()
    stalled.fill()

    for _ in range(1100):
        if (replies := client.query(f"rollback -- {'x' * 65_000}")).errors:
            break

    assert replies.error.severity == "FATAL" and "the audit file" in replies.error.message
    assert stalled.proxy.try_login().error.sqlstate == "53000"
    metrics = stalled.operator.metrics()
    stalled.resume()
    assert pick(records(trail, 1, event="lost")[0], "records") == (1,)
    ran = sum(n for name, n in metrics.items() if name.startswith("pgtether_statements_total"))
    assert len(records(trail, event="statement")) == ran
    assert "INCOMPLETE" in pgtether("audit", trail).stdout
    stalled.proxy.wire().ok("select")


@one_server
def test_records_follow_a_reload_that_changes_only_the_tenant(db, serve, trail):
    def config(tenant):
        return as_yaml(upstream=db.url, principals=principal(AGENT, tenant=tenant))

    proxy = serve(config=config("old"), audit=trail)
    client = proxy.as_role(AGENT).wire()

    client.ok("select")
    proxy.reload(config("new"))
    client.ok("select")

    assert statements(trail, 2, "tenant") == [("old",), ("new",)]


@one_server
def test_a_file_that_cannot_be_opened_stops_the_start(db, pgtether):
    result = pgtether("serve", "--upstream", db.url, "--listen", "127.0.0.1:0", "--audit", "no/a")

    assert result.returncode == 1 and "audit: cannot open" in result.stderr


@one_server
def test_exec_keeps_a_trail_which_audit_summarises(db, pgtether, trail):
    trail.write_text('{"v":1,"torn')
    script = "select 1; select 2; select generate_series(1, 9); drop table t;"
    flags = ["--upstream", db.url, "--audit", trail, "--max-rows", "5"]
    pgtether("exec", *flags, "--", db.programs / "psql", "-X", stdin=script)

    result = pgtether("audit", trail)

    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["agent", "4", "2", "2", "7"] in [row[:5] for row in rows]
    assert ["row_limit", "1", "select", "generate_series(?,", "?);"] in rows
    assert [row[1] for row in rows if row[-2:] == ["select", "?;"]] == ["2"]
    assert "no audit records of version 1: 1" in result.stderr
    assert "cannot read" in pgtether("audit", "missing.jsonl").stderr
    assert "cannot read" in pgtether("audit", trail.parent).stderr
    assert "no record has" in pgtether("audit", trail, "--operation", "none").stderr


def test_audit_holds_neither_every_digest_nor_a_whole_line():
    process = subprocess.Popen(
        [binary(), "audit", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    count = 21_000
    with process:
        for number in range(count):
            record = {"v": 1, "event": "statement", "digest": str(number)}
            process.stdin.write(json.dumps(record) + "\n")
        process.stdin.write("x" * 200_000_000 + "\n")
        process.stdin.flush()
        peak = peak_memory(process.pid)
        output = process.communicate()[0]

    assert [str(count)] in [line.split()[:1] for line in output.splitlines()]
    assert "and 19981 more" in output
    assert_memory_below(peak, 150_000 << 10)


@one_server
def test_an_operations_story_can_be_rebuilt(mcp, trail, pgtether):
    agent = mcp(audit=trail)
    sql = "select n as \"a`|\" from generate_series(1, 5) n where 'hush' <> $1"
    first = agent.sql(sql, params=["quiet"], page_rows=2)
    operation = first["evidence"]["operation_id"]

    def story(count):
        records(trail, count, operation_id=operation)
        return pgtether("audit", trail, "--operation", operation).stdout

    assert "**Partial.** The caller got 2 rows in 1 page" in story(3)
    list(agent.pages(first))
    agent.call("get_results", continuation=first.result["continuation"])

    told = story(6)
    assert "**Complete.** The caller got the whole result: 5 rows in 3 pages." in told
    assert '`` select n as "a`|" from generate_series(?, ?) n where ? <> $1 ``' in told
    found = records(trail, operation_id=operation)
    assert [pick(each, "event", "page", "is_complete") for each in found] == [
        ("statement", None, None),
        ("operation", None, None),
        ("tool_call", 1, False),
        ("tool_call", 2, False),
        ("tool_call", 3, True),
        ("tool_call", 2, False),
    ]
    for key in ("input_digest", "snapshot", "role", "policy_version", "budgets"):
        assert found[1][key] == first["evidence"][key]
    assert "hush" not in trail.read_text() and "quiet" not in trail.read_text()


@one_server
def test_every_tool_call_is_recorded_however_it_ends(db, mcp, trail):
    agent = mcp(audit=trail)

    def events(envelope, count):
        found = records(trail, count, operation_id=envelope["evidence"]["operation_id"])
        return {pick(each, "event", "tool", "outcome", "code") for each in found}

    assert events(agent.call("run_sql"), 1) == {
        ("tool_call", "run_sql", "error", "invalid_argument")
    }
    assert ("tool_call", "doctor", "ok", None) in events(agent.call("doctor"), 1)
    assert ("operation", None, "error", "data_error") in events(agent.sql("select 'hush'::int"), 3)
    assert ("operation", None, "ok", None) in events(agent.sql("select", **{"async": True}), 3)

    def wait_until_sleeping(seconds):
        sql = f"select count(*) from pg_stat_activity where query = 'select pg_sleep({seconds})'"
        wait_until(lambda: db.value(sql), "the statement runs")

    started = agent.sql("select pg_sleep(60)", **{"async": True})
    wait_until_sleeping(60)
    agent.call("cancel_query", continuation=started.result["continuation"])
    assert events(started, 4) == {
        ("tool_call", "run_sql", "ok", None),
        ("tool_call", "cancel_query", "ok", None),
        ("operation", None, "error", "query_canceled"),
        ("statement", None, "aborted", None),
    }

    request = agent.start("run_sql", sql="select pg_sleep(61)")
    wait_until_sleeping(61)
    params = {"requestId": request}
    agent.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
    (abandoned,) = records(trail, 1, event="tool_call", outcome="canceled")
    assert records(trail, 1, event="statement", operation_id=abandoned["operation_id"])
    assert "hush" not in trail.read_text()
