"""MCP's fixed limits: on calls, kept results and notices, and on the time that HTTP may take."""

import json
import socket
import time

import pytest

from harness.barrier import Barrier
from harness.mcp import HttpClient, envelope_in, http_port, serve_http, sleeping_backend
from harness.principals import AGENT, principal
from harness.waiting import PATIENCE_S

pytestmark = pytest.mark.one_server

ASYNC = {"async": True}
HELD = "select 7 from pg_advisory_xact_lock_shared(1)"
MOST = 256


def test_calls_at_once_have_a_limit(db, mcp):
    barrier = Barrier(db)
    client = mcp(lock_timeout="1min")
    token = client.sql(HELD, **ASYNC).continuation
    waiters = [client.start("get_results", continuation=token) for _ in range(MOST)]

    error = client.sql("select 1").error
    barrier.lift()

    assert (error["code"], error["retryable"]) == ("concurrency_limit", True)
    assert f"{MOST} calls" in error["message"]
    assert [envelope_in(client.response(call)).rows for call in waiters] == [[[7]]] * MOST
    assert client.sql("select 1").rows == [[1]]


@pytest.mark.parametrize("tool", ["run_sql", "run_write"])
def test_calls_past_max_connections_wait_their_turn(db, mcp, tool):
    db.execute("create table entry (n int)")
    client = mcp(max_connections=3, access="read-write", queue_timeout="1min")

    def start(n):
        if tool == "run_sql":
            return client.start(tool, sql=f"select {n}")
        sql = f"insert into entry values ({n}) returning n"
        return client.start(tool, sql=sql, idempotency_key=f"key-number-{n}")

    calls = [start(n) for n in range(20)]

    assert [envelope_in(client.response(call)).rows for call in calls] == [[[n]] for n in range(20)]


def test_the_wait_for_a_connection_ends_with_a_cancel_or_the_queue_timeout(db, mcp):
    client = mcp(max_connections=1, queue_timeout="200ms")
    sleeper = client.start("run_sql", sql="select pg_sleep(100)")
    sleeping_backend(db)
    assert client.sql("select 1").code == "connection_limit"

    waiter = client.message("tools/call", {"name": "run_sql", "arguments": {"sql": "select 2"}})
    last = client.message("tools/call", {"name": "run_sql", "arguments": {"sql": "select 3"}})
    cancels = [
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call}}
        for call in [waiter["id"], sleeper]
    ]
    client.send("".join(json.dumps(each) + "\n" for each in [waiter, *cancels, last]).encode())

    assert envelope_in(client.response(last["id"])).rows == [[3]]
    assert client.inbox == []


def test_the_oldest_result_makes_room_for_one_too_many(mcp):
    client = mcp(page_rows=1)

    oldest, second, *_ = (client.sql("values (1), (2)") for _ in range(MOST))
    assert client.fetch(oldest).rows == [[2]]
    client.sql("values (1), (2)")

    assert client.fetch(oldest).code == "continuation_expired"
    assert client.fetch(second).rows == [[2]]


def test_a_query_that_is_running_makes_room_for_none(db, mcp):
    # A server that never answers, so that no query ends and none takes a backend.
    with socket.create_server(("127.0.0.1", 0), backlog=MOST) as silent:
        client = mcp(
            db.at(*silent.getsockname()), max_connections="unlimited", fetch_timeout="10ms"
        )
        oldest, *_ = (client.sql("select 1", **ASYNC) for _ in range(MOST))

        error = client.sql("select 1", **ASYNC).error

        assert error["code"] == "concurrency_limit"
        assert f"{MOST} async queries" in error["message"]
        assert client.fetch(oldest).result["state"] == "running"
        client.call("cancel_query", continuation=oldest.continuation)
        assert client.sql("select 1", **ASYNC).result["state"] == "running"


def test_notices_are_few_and_short(db, mcp):
    db.execute(
        "create function chatter() returns void language plpgsql as "
        "$$ begin for n in 1..50 loop raise notice '%', repeat('é', 5000); end loop; end $$"
    )

    *shown, last = (warning["message"] for warning in mcp().sql("select chatter()")["warnings"])

    assert shown == ["é" * 1024 + "... (shortened by pgtether)"] * 5
    assert last == "Further notices are left out."


def test_a_slow_http_client_is_let_go_and_holds_up_no_other(db, serve):
    """Takes 75 s, nearly all of them idle."""
    policies = {"default": {"max_page_bytes": "4MB"}}
    proxy = serve_http(serve, db, principals=principal(AGENT), policies=policies)
    headers = HttpClient(proxy, AGENT.password).headers
    head = "POST /mcp HTTP/1.1\r\nHost: localhost\r\n"
    head += "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    # Quotes are escaped twice over, so the reply is far larger than the sockets' buffers.
    arguments = {"sql": """select repeat('"', 2000000)""", "page_bytes": 2**22}
    params = {"name": "run_sql", "arguments": arguments}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})

    def begin(text):
        connection = db.cleanup.enter_context(socket.socket())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(75 + PATIENCE_S)
        connection.connect(("127.0.0.1", http_port(proxy)))
        connection.sendall(text.encode())
        return connection

    started = time.monotonic()
    without_head = begin(head)
    without_body = begin(f"{head}Content-Length: 10\r\n\r\n{{")
    not_reading = begin(f"{head}Content-Length: {len(call)}\r\n\r\n{call}")
    assert HttpClient(proxy, AGENT.password).sql("select 1").rows == [[1]]

    assert without_body.recv(100).split()[1] == b"408"
    assert time.monotonic() - started >= 30
    assert without_head.recv(100) == b""
    assert time.monotonic() - started >= 75
    with not_reading.makefile("rb") as reply:
        assert reply.readline().split()[1] == b"200"
        assert not reply.read().endswith(b"}")
