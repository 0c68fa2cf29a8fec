"""Input past each limit of docs/limits.md, sent to a process whose memory is capped."""

import contextlib
import os
import struct
import subprocess
from functools import partial
from pathlib import Path

import pytest

from harness.audit import ADMIN_TOKEN, WATCHED, Operator
from harness.cluster import OWNER
from harness.mcp import HttpClient, http_port
from harness.messages import PROTOCOL_3_0, SYNC, bind, header, parse, query, startup
from harness.principals import AGENT, principal
from harness.proxy import as_yaml, binary, private_environment
from harness.sanitizers import sanitizer_of
from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.one_server

CAP_MB = 512
MB = 1 << 20


@pytest.fixture(autouse=True)
def cap(tmp_path, monkeypatch):
    """A sanitizer maps terabytes, so under one the cap is its own, on each allocation."""
    program = binary()
    if sanitizer_of(program):
        for name in ("ASAN_OPTIONS", "TSAN_OPTIONS"):
            monkeypatch.setenv(name, f"{os.environ[name]}:max_allocation_size_mb={CAP_MB}")
        return
    capped = tmp_path / "capped"
    capped.write_text(f'#!/bin/sh\nexec prlimit --core=0 --data={CAP_MB * MB} "{program}" "$@"\n')
    capped.chmod(0o700)
    monkeypatch.setenv("PGTETHER_TEST_BINARY", str(capped))


@pytest.fixture
def start(db, serve):
    """After the test, a session that was there all along and a new one must both work."""
    bystanders = []

    def start(**settings):
        config = as_yaml(upstream=db.url, principals=principal(AGENT))
        proxy = serve(config=config, **WATCHED | settings)
        bystanders.append((proxy, proxy.wire()))
        return proxy

    yield start
    ((proxy, bystander),) = bystanders
    assert bystander.value("select 1") == proxy.wire().value("select 1") == "1"


def pour(send, piece, while_true=lambda: True):
    """Sends more than the cap, unless the other side hangs up."""
    with contextlib.suppress(ConnectionError):
        for _ in range((CAP_MB + 100) * MB // len(piece)):
            if while_true():
                send(piece)


def test_the_cap_is_in_force(serve, monkeypatch):
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        monkeypatch.setenv(name, f"{os.environ[name]}:log_path=stderr")
    proxy = serve(max_message_size="1GB")
    client = proxy.wire()

    client.send(header("Q", 1000 * MB))
    pour(client.send, b" " * MB)

    assert proxy.process.wait(PATIENCE_S) != 0
    assert "alloc" in proxy.log


class TestWire:
    def test_sizes_are_judged_before_the_bytes_come(self, start):
        proxy = start()
        opening, challenged, session = proxy.open(), proxy.open(), proxy.wire()
        challenged.send(startup([("user", AGENT.name)]))
        challenged.read_until("R")

        for client, announcement, limit in [
            (opening, struct.pack("!II", 10_005, PROTOCOL_3_0), "startup packet"),
            (challenged, header("p", 65_541), "64kB"),
            (session, header("Q", 1000 * MB), "max_message_size (128MB)"),
        ]:
            client.send(announcement)
            assert limit in client.read_until("E").error.message
        pour(session.send, bytes(MB))

    def test_copy_data_of_any_size_is_not_held(self, start):
        client = start().wire()

        client.send(header("d", 4 + (CAP_MB + 100) * MB))
        pour(client.send, bytes(MB))

        assert client.value("select 1") == "1"

    def test_a_client_that_does_not_read_is_not_read(self, start):
        client = start().wire()
        client.socket.settimeout(1)

        with pytest.raises(TimeoutError):
            pour(client.send, query(f"select '{'x' * 100_000}'"))

    def test_prepared_statements_portals_and_cursors_share_one_limit(self, start):
        client = start().wire()
        sql = f"select -- {'x' * 8 * MB}\n1"
        client.ok(f"begin; declare c cursor for {sql}")
        client.exchange(parse(sql, "s"), SYNC).succeeded()
        portals = [bind(statement="s", portal=f"p{number}") for number in range(30)]
        client.exchange(*portals, SYNC).succeeded()
        client.ok("savepoint full_up")

        for one_more in (
            parse("select", "more") + SYNC,
            bind(statement="s", portal="more") + SYNC,
            query("prepare more as select"),
            query("declare more cursor for select"),
        ):
            assert "256MB" in client.exchange(one_more).error.message
            client.ok("rollback to full_up")
        client.ok("close c; prepare more as select; rollback")
        client.exchange(*portals, SYNC).succeeded()

    def test_nesting_hides_no_write(self, db, start):
        db.execute("create table t (n int)")
        client = start().wire()
        deep = "(" * 1000 + "select 1" + ")" * 1000
        code = "perform 1"
        for level in range(1000):
            code = f"execute $q{level}$ do $d{level}$ begin {code}; end $d{level}$ $q{level}$"

        assert client.value(deep) == "1"
        write = f"with a as ({deep}), b as (delete from t) select"
        assert client.query(write).error.code == "readonly_violation"
        assert "unrestricted" in client.query(f"do $$ begin {code}; end $$").error.message
        assert client.query("select " + "(" * MB).error.sqlstate == "42601"
        assert client.query("select " + "/* " * 100_000).error.sqlstate == "42601"

    def test_relayed_logins_leave_the_server_connections_to_spare(self, db, start):
        proxy = start(login_timeout="10min")
        stalling = [proxy.open() for _ in range(64)]
        for client in stalling:
            client.send(startup([("user", OWNER.name)]))
            client.read_until("R")

        assert proxy.wire().value("select 1") == "1"

        assert stalling[0].read_to_end().error.sqlstate == "53300"
        assert stalling[-1].stays_silent()
        for client in stalling:
            client.close()


def ping(params):
    return b'{"jsonrpc": "2.0", "id": null, "method": "ping", "params": %s}' % params


PAST_THE_LIMITS_OF_JSON = [
    (ping(b"[" * MB), "deeper than 64"),
    (ping(b'{"a":' * MB), "deeper than 64"),
    (ping(b"[" + b"0," * MB + b"0]"), "more than 1000000 values"),
    (b"[" + b",".join([ping(b"{}")] * 101) + b"]", "1 to 100 messages"),
]


class TestMcp:
    def test_messages_on_standard_input(self, mcp):
        client = mcp()

        for message, limit in PAST_THE_LIMITS_OF_JSON:
            client.send(message + b"\n")
            assert limit in client.response(None)["error"]["message"]
        pour(client.send, b"x" * MB)
        client.send(b"\n")
        assert "exceeds 32MB" in client.response(None)["error"]["message"]
        assert client.sql("select 1").rows == [[1]]

    def test_a_result_under_no_budget(self, mcp):
        client = mcp(max_rows="unlimited", max_bytes="unlimited", max_pages=10**6)

        reply = client.sql("select repeat('x', 10000), generate_series(1, 1000000)")

        assert reply.result["total_rows"] is None and not reply.result["is_complete"]

    def test_arguments_of_a_write(self, mcp):
        client = mcp(access="read-write")

        assert "100" in client.call("run_write", sql="select;" * 101, dry_run=True).error["message"]
        long_key = client.call("run_write", sql="select", idempotency_key="k" * 201)
        assert "200" in long_key.error["message"]


class TestHttp:
    def test_messages(self, start):
        client = HttpClient(start(), AGENT.password)

        for message, limit in PAST_THE_LIMITS_OF_JSON:
            assert limit in client.post(message)[1].decode()

    def test_heads_and_bodies(self, start):
        proxy = start()
        web = proxy.at("127.0.0.1", http_port(proxy))

        def head(path, token):
            fields = f"Host: localhost\r\nAuthorization: Bearer {token}\r\n"
            return f"POST {path} HTTP/1.1\r\n{fields}Content-Type: application/json\r\n"

        mcp, admin = head("/mcp", AGENT.password), head("/admin/kill", ADMIN_TOKEN)
        chunked = "Transfer-Encoding: chunked\r\n\r\n"
        for beginning, piece, status in [
            ("GET /", b"x" * MB, 431),
            (mcp, b"A: b\r\n" * 100_000, 431),
            (f"{mcp}Content-Length: {1 << 40}\r\n\r\n", bytes(MB), 413),
            (mcp + chunked, b"100000\r\n" + bytes(MB) + b"\r\n", 413),
            (f"{mcp}{chunked}1;", b"x" * MB, 413),
            (admin + chunked, b"100000\r\n" + bytes(MB) + b"\r\n", 413),
        ]:
            client = web.open()
            client.send(beginning.encode())
            pour(client.send, piece, partial(client.stays_silent, 0))
            assert client.read_bytes(12) == b"HTTP/1.1 %d" % status

    def test_a_call_with_a_good_token_outlasts_login_timeout(self, start):
        client = HttpClient(start(login_timeout="2s"), AGENT.password)

        assert client.sql("select 1 from pg_sleep(2.2)").rows == [[1]]

    def test_requests_that_wait_behind_wrong_tokens(self, start):
        proxy = start(login_timeout="2s")
        operator, before = Operator(proxy), proxy.open_descriptors()
        request = b"GET /admin/status HTTP/1.1\r\nHost: localhost\r\n\r\n"

        for _ in range(50):
            with proxy.at("127.0.0.1", operator.port).dial() as connection:
                connection.sendall(request)
        assert operator.request("/healthz")[0] == 200

        wait_until(lambda: proxy.open_descriptors() <= before, "they are closed")


def aliases(levels):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, levels)]
    return "\n".join(["a0: &a0 x", *lines])


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * (MB + 1), "1MB"),
        ("a: " + "[" * 100_000, "32"),
        ("a: " + "[" * 33 + "]" * 33, "32"),
        (aliases(12), "200000"),
        (f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 10_000}]", "8MB"),
    ],
    ids=["size", "endless depth", "depth", "values", "text"],
)
def test_configuration_file(pgtether, tmp_path, text, limit):
    (tmp_path / "file.yaml").write_text(text)

    result = pgtether("check", "--config", "file.yaml")

    assert result.returncode == 2 and limit in result.stderr


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        ("--config=/dev/zero", "1MB"),
        ("--secret-file=/dev/zero", "1MB"),
        ("--admin-token-file=/dev/zero", "1MB"),
        ("--sql=- --max-message-size=1MB", "max_message_size (1MB)"),
    ],
)
def test_endless_file(tmp_path, flags, limit):
    command = [binary(), "check", "--upstream=postgres://localhost/shop", *flags.split()]
    with Path("/dev/zero").open("rb") as zeros:
        result = subprocess.run(
            command,
            stdin=zeros,
            env=private_environment(tmp_path),
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )

    assert result.returncode == 2 and limit in result.stderr
