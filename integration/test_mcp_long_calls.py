"""MCP calls that take time: timeouts, async queries, progress, and every way to stop them."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.barrier import Barrier
from harness.mcp import HttpClient, envelope_in, serve_http, sleeping_backend
from harness.principals import AGENT, principal
from harness.proxy import as_yaml, binary, private_environment
from harness.waiting import PATIENCE_S, wait_until

ASYNC = {"async": True}
HELD = "select 7 from pg_advisory_xact_lock_shared(1)"
# Enough rows come first to fill the server's send buffer.
STALLS_IN_MID_STREAM = (
    "select repeat('x', 100), case n when 2000 then pg_sleep(100) end "
    "from generate_series(1, 3000) n"
)


def test_a_timeout_is_an_error_with_its_phase_and_no_rows(mcp):
    client = mcp(statement_timeout="1s")
    calls = {
        "executing": client.start("run_sql", sql="select 1 from pg_sleep(100)"),
        "streaming": client.start("run_sql", sql=STALLS_IN_MID_STREAM),
    }

    for phase, call in calls.items():
        reply = envelope_in(client.response(call))
        assert (reply.code, reply["result"]) == ("statement_timeout", None)
        expected = {"category": "timeout", "phase": phase, "usable_result": False}
        assert reply.error.items() >= expected.items()


@pytest.mark.one_server
def test_calls_run_concurrently_up_to_max_concurrent(db, mcp):
    barrier = Barrier(db)
    client = mcp(max_concurrent=2, queue_timeout="50ms", lock_timeout="1min")
    calls = [client.start("run_sql", sql=HELD) for _ in range(2)]
    wait_until(lambda: barrier.held() == 2, "both run")

    error = client.sql("select 1").error
    barrier.lift()

    assert (error["code"], error["phase"], error["retryable"]) == (
        "concurrency_limit",
        "queued",
        True,
    )
    assert [envelope_in(client.response(call)).rows for call in calls] == [[[7]], [[7]]]


@pytest.mark.one_server
def test_an_async_query_is_running_until_it_has_a_page(db, mcp):
    barrier = Barrier(db)
    client = mcp(fetch_timeout="50ms", lock_timeout="1min")

    started = client.sql(HELD, **ASYNC)
    waiting = client.fetch(started)
    barrier.lift()
    *_, done = client.pages(waiting)

    for reply in started, waiting:
        assert (reply.result["state"], reply.result["is_complete"]) == ("running", False)
        assert "rows" not in reply.result
    assert (done.rows, done.result["is_complete"]) == ([[7]], True)
    for key in "operation_id", "trace_id":
        assert started["evidence"][key] == waiting["evidence"][key] == done["evidence"][key]


@pytest.mark.one_server
def test_async_timeout_serves_only_async_queries(mcp):
    client = mcp(statement_timeout="300ms", async_timeout="1min", fetch_timeout="1h")
    sql = "select 7 from pg_sleep(0.6)"
    started = client.sql(sql, **ASYNC)

    assert client.sql(sql).code == "statement_timeout"
    done = client.fetch(started)
    assert (done.rows, done.warning_codes) == ([[7]], ["limit_lowered"])


def test_cancel_query_stops_a_query_in_mid_stream_and_wakes_its_waiter(db, mcp):
    client = mcp()
    token = client.sql(STALLS_IN_MID_STREAM, **ASYNC).continuation
    waiter = client.start("get_results", continuation=token)
    backend = sleeping_backend(db)

    assert client.call("cancel_query", continuation=token).result == {"state": "cancelled"}

    db.wait_until_stopped(backend)
    assert envelope_in(client.response(waiter)).code == "query_canceled"
    assert client.call("cancel_query", continuation=token).result == {"state": "discarded"}
    assert client.call("get_results", continuation=token).code == "continuation_expired"


def test_a_call_reports_progress_until_the_client_cancels_it(db, mcp):
    client = mcp()
    call = {"name": "run_sql", "arguments": {"sql": STALLS_IN_MID_STREAM}}
    message = client.message("tools/call", call | {"_meta": {"progressToken": "p"}})
    client.send(message)
    backend = sleeping_backend(db)
    wait_until(lambda: client.inbox, "progress is reported")

    cancel = {"method": "notifications/cancelled", "params": {"requestId": message["id"]}}
    client.send({"jsonrpc": "2.0"} | cancel)

    db.wait_until_stopped(backend)
    assert client.sql("select 1").rows == [[1]]
    assert {each["params"]["progressToken"] for each in client.inbox} == {"p"}


@pytest.mark.one_server
def test_calls_that_are_cancelled_at_once_leave_nothing_running(db, mcp):
    client = mcp()
    for number in range(60):
        call = client.start("run_sql", sql="select pg_sleep(100)")
        if number % 3 == 0:
            client.request("ping")
        cancel = {"method": "notifications/cancelled", "params": {"requestId": call}}
        client.send({"jsonrpc": "2.0"} | cancel)

    wait_until(lambda: client.sql("select 1")["ok"], "a call gets through")
    busy = "select from pg_stat_activity where usename = 'app' and state <> 'idle'"
    wait_until(lambda: not db.rows(busy), "all have stopped")


@pytest.mark.parametrize("arguments", [{}, ASYNC], ids=["waited for", "async"])
@pytest.mark.parametrize("ending", ["input closes", "SIGTERM"])
def test_the_work_stops_with_the_client(db, mcp, arguments, ending):
    client = mcp()
    client.start("run_sql", sql=STALLS_IN_MID_STREAM, **arguments)
    backend = sleeping_backend(db)

    if ending == "SIGTERM":
        client.process.send_signal(signal.SIGTERM)
    else:
        client.process.stdin.close()

    assert client.process.wait(PATIENCE_S) == 0
    db.wait_until_gone(backend)


@contextmanager
def with_a_reply_unread(db, tmp_path, size):
    """A server that has begun to send a value of that size, and the backend of its other call."""
    command = [binary(), "mcp", "--upstream", db.url, "--max-page-bytes", "4MB"]
    calls = [
        {"sql": f"select repeat('x', {size})", "page_bytes": 2 * size},
        {"sql": STALLS_IN_MID_STREAM},
    ]
    with subprocess.Popen(
        command, env=private_environment(tmp_path), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        for number, arguments in enumerate(calls):
            params = {"name": "run_sql", "arguments": arguments}
            message = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
            server.stdin.write(json.dumps(message).encode() + b"\n")
        server.stdin.flush()
        assert server.stdout.read(1) == b"{"
        yield server, sleeping_backend(db)


@pytest.mark.one_server
@pytest.mark.parametrize("size", [10, 200_000, 2_000_000])
def test_the_work_stops_when_the_client_dies_with_a_reply_unread(db, tmp_path, size):
    with with_a_reply_unread(db, tmp_path, size) as (server, backend):
        server.stdout.close()

        assert server.wait(PATIENCE_S) == 0
    db.wait_until_gone(backend)


@pytest.mark.one_server
@pytest.mark.parametrize("reader", ["returns", "dies"])
def test_a_reply_waits_for_its_reader_after_the_input_ends(db, tmp_path, reader):
    size = 2_000_000
    with with_a_reply_unread(db, tmp_path, size) as (server, backend):
        server.stdin.close()
        db.wait_until_gone(backend)

        if reader == "returns":
            reply = json.loads(b"{" + server.stdout.readline())
            assert envelope_in(reply).rows == [["x" * size]]
        else:
            server.stdout.close()
        assert server.wait(PATIENCE_S) == 0


def test_an_http_disconnect_stops_the_backend(db, serve):
    client = HttpClient(serve_http(serve, db, principals=principal(AGENT)), AGENT.password)
    call = {"name": "run_sql", "arguments": {"sql": STALLS_IN_MID_STREAM}}
    body = json.dumps(client.message("tools/call", call))
    client.connection.request("POST", "/mcp", body, client.headers)
    backend = sleeping_backend(db)

    client.connection.close()

    db.wait_until_stopped(backend)
    assert client.sql("select 1").rows == [[1]]


@pytest.mark.one_server
@pytest.mark.parametrize(
    ("own", "cancellers", "answered"),
    [("a", "a", False), ("a", "b", True), (None, None, True)],
    ids=["same session", "other session", "no session"],
)
def test_an_http_cancel_reaches_only_its_own_sessions_call(db, serve, own, cancellers, answered):
    policies = {"default": {"lock_timeout": "1min"}}
    proxy = serve_http(serve, db, principals=principal(AGENT), policies=policies)
    caller, canceller = HttpClient(proxy, AGENT.password), HttpClient(proxy, AGENT.password)
    if own:
        caller.headers["Mcp-Session-Id"], canceller.headers["Mcp-Session-Id"] = own, cancellers
    barrier = Barrier(db)
    call = caller.message("tools/call", {"name": "run_sql", "arguments": {"sql": HELD}})
    caller.connection.request("POST", "/mcp", json.dumps(call), caller.headers)
    wait_until(barrier.held, "the call runs")

    cancel = {"method": "notifications/cancelled", "params": {"requestId": call["id"]}}
    assert canceller.post({"jsonrpc": "2.0"} | cancel) == (202, b"")
    barrier.lift()

    reply = caller.connection.getresponse()
    kind = "application/json" if answered else "text/event-stream"
    assert (reply.status, reply.getheader("Content-Type")) == (200, kind)
    assert bool(reply.read()) is answered


@pytest.mark.one_server
def test_serve_stops_with_http_calls_and_results_outstanding(db, serve):
    proxy = serve_http(serve, db, principals=principal(AGENT), drain_timeout="100ms")
    client = HttpClient(proxy, AGENT.password)
    assert client.sql("select generate_series(1, 500)").continuation
    token = client.sql("select pg_sleep(100)", **ASYNC).continuation
    call = client.message(
        "tools/call", {"name": "get_results", "arguments": {"continuation": token}}
    )
    client.connection.request("POST", "/mcp", json.dumps(call), client.headers)
    backend = sleeping_backend(db)

    proxy.signal(signal.SIGTERM)

    assert proxy.process.wait(PATIENCE_S) == 0
    db.wait_until_gone(backend)


@pytest.mark.one_server
def test_a_read_that_ends_within_the_drain_is_answered(db, serve):
    db.execute("create type mood as enum ('glad')")
    barrier = Barrier(db)
    proxy = serve_http(serve, db, principals=principal(AGENT), drain_timeout="1min")
    client = HttpClient(proxy, AGENT.password)
    idle = proxy.as_role(AGENT).wire()

    with ThreadPoolExecutor() as threads:
        call = threads.submit(client.sql, HELD.replace("7", "'glad'::mood"))
        wait_until(barrier.held, "the read is held")
        proxy.signal(signal.SIGTERM)
        assert idle.read_to_end().summary == "FATAL(57P01)"
        barrier.lift()

        assert call.result().result["columns"] == [{"name": "mood", "type": "mood"}]
    assert proxy.process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("afterwards", ["return", "continue"])
def test_a_function_that_catches_the_timeout_still_times_out(db, mcp, afterwards):
    db.execute(
        "create function stubborn() returns setof int language plpgsql as $$ begin loop begin "
        f"return next 1; perform pg_sleep(60); exception when query_canceled then {afterwards}; "
        "end; end loop; end $$"
    )
    # The reset that is queued behind the statement then has a setting to put back.
    pinned = principal(AGENT, settings={"app.tenant": "a"})
    client = mcp(config=as_yaml(upstream=db.url, principals=pinned), statement_timeout="300ms")

    error = client.sql("select stubborn()").error

    assert (error["code"], error["usable_result"]) == ("statement_timeout", False)
