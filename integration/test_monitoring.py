"""Metrics, probes, `status`, and the kill switch."""

import json
import re
import ssl
from dataclasses import astuple

import pytest

from harness.audit import ADMIN_TOKEN, WATCHED, Operator, pick, records
from harness.mcp import HttpClient
from harness.messages import query
from harness.principals import AGENT, ANALYST, principal
from harness.proxy import as_yaml, flags
from harness.target import Role
from harness.tls import Authority, open_over_tls

pytestmark = pytest.mark.one_server

SLEEP = "select pg_sleep(60)"


@pytest.fixture
def watch(db, serve):
    """A proxy with three workers, so that sessions are not where the admin requests are."""

    def start(**settings):
        config = as_yaml(upstream=db.url, principals=principal(AGENT) | principal(ANALYST))
        proxy = serve(config=config, workers=3, **WATCHED | settings)
        return proxy, Operator(proxy)

    return start


def sleeper(db, target):
    client = target.wire()
    client.send(query(SLEEP))
    db.wait_until_sleeping(client.pid)
    return client


def test_metrics_add_up_the_workers_and_keep_their_labels_bounded(db, watch):
    proxy, operator = watch(max_rows=2)
    for _ in range(3):
        client = proxy.as_role(AGENT).wire()
        client.ok("select 'hush' from generate_series(1, 2)")
    client.query("select generate_series(1, 3)")
    client.query("select 1 / 0")
    sleeper(db, proxy)
    proxy.as_role(Role("made-up", "wrong")).try_login()
    HttpClient(proxy, ANALYST.password).sql("select 1")

    assert {
        'pgtether_statements_total{principal="agent",outcome="ok"}': 3,
        'pgtether_statements_total{principal="agent",outcome="tripped"}': 1,
        'pgtether_statements_total{principal="agent",outcome="error"}': 1,
        'pgtether_statement_duration_seconds_bucket{principal="agent",le="+Inf"}': 5,
        'pgtether_delivered_rows_total{principal="agent"}': 8,
        'pgtether_trips_total{principal="agent",code="row_limit",mode="enforce"}': 1,
        'pgtether_logins_total{principal="agent"}': 3,
        'pgtether_sessions{principal="agent"}': 3,
        'pgtether_tool_calls_total{principal="analyst"}': 1,
        'pgtether_running_statements{principal="(unlisted)"}': 1,
        'pgtether_refused_logins_total{principal="(unlisted)"}': 1,
    }.items() <= operator.metrics().items()
    text = operator.request("/metrics")[1]
    assert set(re.findall(r'principal="(.*?)"', text)) == {"agent", "analyst", "(unlisted)"}
    assert "hush" not in text and "pg_sleep" not in text


def test_the_docs_name_every_metric(watch, pytestconfig):
    names = re.findall(r"# TYPE (\w+)", watch()[1].request("/metrics")[1])
    docs = (pytestconfig.rootpath / "docs/monitoring.md").read_text()

    assert set(names) == set(re.findall(r"^\| `(pgtether_\w+)`", docs, re.MULTILINE))


def test_probes_need_no_token_and_other_paths_check_where_a_request_is_from(watch):
    _, operator = watch()

    assert operator.request("/healthz", Host="probe.test") == (200, "ok\n")
    assert operator.request("/readyz") == (200, "ok\n")
    assert operator.request("/metrics", Host="rebound.test")[0] == 403
    assert operator.request("/admin/status", None, ADMIN_TOKEN, Origin="http://x.test")[0] == 403
    assert operator.request("/metrics", "")[0] == 405
    assert operator.request("/admin/pause", token=ADMIN_TOKEN)[0] == 405
    assert [operator.request(path)[0] for path in ("/nothing", "/admin/", "/admin/x")] == [404] * 3


def test_status_shows_use_of_budgets_and_quotas(db, watch):
    proxy, operator = watch(max_rows=5000, max_concurrent=1, quotas="{per: 30d, statements: 100}")
    agent = proxy.as_role(AGENT)
    proxy.wire().ok("begin")
    agent.wire().query("select generate_series(1, 5001)")
    client = agent.wire()
    # The server sends what it has once its buffer is full.
    client.send(query("select 'hush', pg_sleep(n / 999 * 60) from generate_series(1, 999) n"))
    db.wait_until_sleeping(client.pid)
    client.read_until("D")
    agent.wire().send(query('select 1 as "\x1b[2J"'))
    operator.sessions("queued")

    status = json.loads(operator.do("status", "--json"))
    states = [session["state"] for session in status["sessions"]]
    assert states == ["running", "queued", "idle in transaction", "idle"]
    statement = status["sessions"][0]["statement"]
    assert statement["sql"] == "select ?, pg_sleep(n / ? * ?) from generate_series(?, ?) n"
    assert 0 < statement["rows"]["used"] < statement["rows"]["limit"] == 5000
    assert statement["time_ms"]["limit"] == 30_000
    assert pick(status["principals"][0]["quotas"][0], "resource", "left") == ("statements", 98)
    assert pick(status["trips"][0], "principal", "code") == ("agent", "row_limit")
    assert sum(status["history"]["statements"]) == 2

    table = operator.do("status")
    for text in (statement["trace_id"], statement["sql"], "statements 98 of 100", "row_limit"):
        assert text in table
    assert "\x1b" not in table


def test_only_the_admin_token_opens_each_action(watch):
    proxy, operator = watch()

    for action, token in {"status": "", "kill": AGENT.password, "pause": "x", "resume": ""}.items():
        body = None if action == "status" else '{"principal": "agent"}'
        assert operator.request(f"/admin/{action}", body, token)[0] == 401
    assert HttpClient(proxy, ADMIN_TOKEN).post({})[0] == 401

    proxy.as_role(AGENT).wire().ok("select")
    path = proxy.folder / "audit.jsonl"
    assert len(records(path, 4, event="admin", outcome="refused")) == 4
    assert records(path, 1, event="login", outcome="refused")
    assert not re.search(f"{ADMIN_TOKEN}|{AGENT.password}", path.read_text() + proxy.log)


def test_without_an_admin_token_nothing_opens(serve):
    operator = Operator(serve(http="127.0.0.1:0"))

    assert operator.request("/admin/status")[0] == 403
    assert "has no admin_token" in operator.run("pause", "--all").stderr


def test_a_principals_secret_cannot_be_the_admin_token(db, pgtether, tmp_path):
    (tmp_path / "token").write_text("shared-s3cret\n")
    flags = ["--upstream", db.url, "--listen", "127.0.0.1:0", "--secret", "shared-s3cret"]

    result = pgtether("serve", *flags, "--admin-token-file", "token")

    assert result.returncode == 1
    assert 'admin_token: is the secret of principal "agent"' in result.stderr


def test_bad_requests_name_their_cause(watch, pgtether):
    _, operator = watch()

    for body in ("", "[]", '{"all": true}', '{"session": 1}', '{"session": "a", "principal": "b"}'):
        assert operator.request("/admin/kill", body, ADMIN_TOKEN)[0] == 400
    assert operator.request("/admin/kill", "x" * 2000, ADMIN_TOKEN)[0] == 413
    for arguments, status, cause in [
        (["kill"], 2, "needs --statement ID"),
        (["pause", "--all", "--principal", "agent"], 2, "excludes"),
        (["kill", "--session", "none"], 1, "no session has this id"),
        (["resume", "--principal", "agent"], 1, "is not paused"),
    ]:
        result = operator.run(*arguments)
        assert result.returncode == status and cause in result.stderr
    assert "needs the running proxy's http and admin_token" in pgtether("status").stderr
    assert "cannot reach the proxy" in operator.run("status", "--http", "./no-socket").stderr


def test_commands_trust_only_the_configured_certificate(watch, tmp_path):
    authority = Authority(tmp_path)
    own, other = authority.issue("own"), authority.issue("other")
    _, operator = watch(tls_cert=own.cert, tls_key=own.key, tls_require=True)

    def status(identity):
        return operator.run("status", f"--tls-cert={identity.cert}", f"--tls-key={identity.key}")

    assert "No sessions" in status(own).stdout
    assert "certificate is not that of tls.cert" in status(other).stderr
    assert "TLS is required" in operator.run("status").stderr


def test_commands_work_where_clients_need_a_certificate(watch, tmp_path):
    (tmp_path / "clients").mkdir()
    authority, clients = Authority(tmp_path), Authority(tmp_path / "clients")
    own = authority.issue("own")
    tls = {"tls_cert": own.cert, "tls_key": own.key, "tls_client_ca": clients.root}
    proxy, operator = watch(**tls)

    assert operator.do("pause", "--all", *flags(tls)) == "paused everyone\n"
    assert "Everyone is paused" in operator.do("status", *flags(tls))

    sibling = ssl.create_default_context(cafile=authority.root)
    sibling.load_cert_chain(*astuple(authority.issue("sibling")))
    with pytest.raises((ssl.SSLError, ConnectionError)):
        HttpClient(proxy, AGENT.password, sibling).tools()
    with pytest.raises((ssl.SSLError, ConnectionError)):
        proxy.log_in(open_over_tls(proxy, authority.root, identity=own))


def test_killing_a_statement_spares_its_session_and_all_others(db, watch):
    proxy, operator = watch()
    clients = [sleeper(db, proxy) for _ in range(3)]

    for left, client in zip((3, 2, 1), clients, strict=True):
        trace_id = operator.sessions("running", left)[0]["statement"]["trace_id"]
        assert operator.do("kill", "--statement", trace_id) == "canceled the statement\n"
        error = client.read_until("Z").error
        assert error.sqlstate == "57014" and "an operator canceled" in error.message

    client.send(query(SLEEP))
    operator.sessions("running")
    assert "no running statement" in operator.run("kill", "--statement", trace_id).stderr
    path = proxy.folder / "audit.jsonl"
    assert records(path, 1, trace_id=trace_id, outcome="canceled")
    assert records(path, 1, action="kill", target="statement", name=trace_id, outcome="ok")


def test_killing_sessions_stops_their_backends(db, watch):
    proxy, operator = watch()
    first, *others = [sleeper(db, proxy.as_role(AGENT)) for _ in range(3)]
    bystander = proxy.as_role(ANALYST).wire()

    session = operator.sessions("running", 3)[0]["session"]
    assert operator.do("kill", "--session", session) == "ended 1 session\n"
    assert first.read_to_end().error.sqlstate == "57P01"
    assert operator.do("kill", "--principal", "agent") == "ended 2 sessions\n"

    for client in others:
        assert "an operator ended this session" in client.read_to_end().error.message
    for client in (first, *others):
        db.wait_until_gone(client.pid)
    bystander.ok("select")


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_pause_refuses_all_but_the_end_of_a_transaction(db, watch, mode):
    db.execute("create table note (n int)")
    proxy, operator = watch(access="read-write", mode=mode)
    clients = [proxy.as_role(AGENT).wire() for _ in range(3)]
    for number, client in enumerate(clients):
        client.ok(f"begin; insert into note values ({number})")

    assert operator.do("pause", "--principal", "agent") == "paused agent\n"
    proxy.reload()

    assert clients[0].query("commit").tags == ["COMMIT"]
    assert clients[1].extended("commit").tags == ["COMMIT"]
    assert clients[2].query("select").error.code == "paused"
    assert clients[2].query("rollback").tags == ["ROLLBACK"]
    assert db.rows("table note") == [(0,), (1,)]
    for client in (*clients, proxy.as_role(AGENT).wire()):
        assert client.extended("select").error.code == "paused"
        assert client.query("select; select").error.sqlstate == "54000"
    proxy.as_role(ANALYST).wire().ok("select")
    assert operator.metrics()['pgtether_paused{principal="agent"}'] == 1

    operator.do("resume", "--principal", "agent")
    for client in clients:
        client.ok("select")


def test_pausing_everyone_also_refuses_what_waits_for_a_slot(db, watch):
    proxy, operator = watch(max_concurrent=1)
    running = sleeper(db, proxy)
    waiting = proxy.wire()
    waiting.send(query("select"))
    operator.sessions("queued")

    operator.do("pause", "--all")

    assert waiting.read_until("Z").error.code == "paused"
    assert running.stays_silent()
    assert "resume all" in operator.run("resume", "--principal", "agent").stderr
    operator.do("resume", "--all")
    proxy.as_role(AGENT).wire().ok("select")


def test_a_kill_reaches_calls_that_wait_for_a_connection(watch):
    proxy, operator = watch(max_connections=1, queue_timeout="1min")
    agent = HttpClient(proxy, AGENT.password)
    calls = [agent.sql(sql, **{"async": True}) for sql in [SLEEP, "select 1"]]
    operator.sessions("running")

    operator.do("kill", "--principal", "agent")

    assert [agent.fetch(call).code for call in calls] == ["query_canceled"] * 2
    assert agent.sql("select 1").rows == [[1]]


def test_mcp_work_can_be_killed_and_paused(watch):
    proxy, operator = watch()
    agent = HttpClient(proxy, AGENT.password)

    for kind in ("statement", "principal"):
        started = agent.sql(SLEEP, **{"async": True})
        (session,) = operator.sessions("running")
        assert session["operation_id"] == started["evidence"]["operation_id"]
        name = session["statement"]["trace_id"] if kind == "statement" else "agent"
        operator.do("kill", f"--{kind}", name)
        ended = agent.call("get_results", continuation=started.result["continuation"])
        assert "an operator" in ended.error["message"]
        assert (ended.code, ended.error["retryable"]) == ("query_canceled", False)

    page = agent.sql("select generate_series(1, 2)", page_rows=1).result["continuation"]
    operator.do("pause", "--principal", "agent")
    assert agent.sql("select").code == "paused"
    assert agent.call("get_results", continuation=page).code == "paused"
    assert agent.call("cancel_query", continuation=page)["ok"]
    operator.do("resume", "--all")
    assert agent.sql("select 1").rows == [[1]]
