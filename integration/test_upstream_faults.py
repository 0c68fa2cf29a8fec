"""An upstream that is missing, broken, or not PostgreSQL itself."""

import socket

import pytest

from harness.messages import query, startup
from harness.pgbouncer import start_pgbouncer
from harness.relay import Faults, Relay

# Every setting that the proxy might inject.
IGNORE_ALL = (
    "options, statement_timeout, lock_timeout, idle_in_transaction_session_timeout, "
    "transaction_timeout, default_transaction_read_only, client_connection_check_interval"
)


def assert_cannot_connect(greeting, *causes):
    error = greeting.error
    assert (error.severity, error.sqlstate[:2], error.from_proxy) == ("FATAL", "08", True)
    for cause in causes:
        assert cause in error.text.lower()


def test_refused_connection_is_named_and_the_proxy_recovers(db, serve):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        upstream = db.at(*not_listening.getsockname())
        proxy = serve(upstream)

        assert_cannot_connect(proxy.try_login(), "refused", upstream.address)

        not_listening.listen()
        Relay(db, listener=not_listening.dup())
        assert proxy.wire().value("select 1") == "1"


def test_missing_socket_file_is_named(db, serve):
    assert_cannot_connect(serve(db.at("/nonexistent")).try_login(), "/nonexistent", "no such file")


def test_unknown_host_is_named(db, serve):
    # The label is too long for DNS, so the lookup fails without asking anyone.
    host = "x" * 64 + ".invalid"

    assert_cannot_connect(serve(db.at(host)).try_login(), host)


def test_upstream_that_never_answers(db, serve):
    silent = Relay(db, Faults(stalled=True)).target

    greeting = serve(silent, login_timeout="500ms").try_login()

    assert (greeting.error.severity, greeting.error.from_proxy) == ("FATAL", True)


def test_upstream_that_is_not_postgresql(db, serve):
    with socket.create_server(("127.0.0.1", 0)) as web_server:
        client = serve(db.at(*web_server.getsockname())).open()
        client.send(startup([("user", db.role.name)]))

        with web_server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            assert_cannot_connect(client.read_to_end())


def test_upstream_lost_in_mid_statement_is_not_a_success(db, serve):
    relay = Relay(db)
    proxy = serve(relay.target)
    client = proxy.wire()
    client.send(query("select pg_sleep(60)"))
    db.wait_until_sleeping(client.pid)

    relay.sever()

    assert not client.read_to_end().of("CZ")
    assert proxy.wire().value("select 1") == "1"


def test_deadline_holds_when_the_upstream_stalls(db, serve):
    relay = Relay(db)
    client = serve(relay.target, statement_timeout="500ms").wire()

    relay.faults.stalled = True

    assert client.query("select 1").summary == "FATAL(57014)"


def test_without_a_cancel_key_a_trip_closes_the_connection(db, serve):
    client = serve(Relay(db, Faults(drop_replies="K")).target, max_rows=10).wire()
    pid = int(client.value("select pg_backend_pid()"))

    replies = client.query("select generate_series(1, 1e12::bigint)")

    assert replies.summary == "T D*10 FATAL(54000)"
    db.wait_until_gone(pid)


class TestPgBouncer:
    """SHOW gives the budget, or the login is refused with the cause. Never a silent 0."""

    @pytest.mark.parametrize("ignored", ["", IGNORE_ALL], ids=["refuses", "drops"])
    def test_login_is_refused_when_the_settings_do_not_arrive(self, db, serve, ignored):
        proxy = serve(start_pgbouncer(db, ignore_startup_parameters=ignored))

        greeting = proxy.try_login()

        assert not greeting.of("Z")
        assert "upstream_pooling" in greeting.error.text

    @pytest.fixture
    def client(self, db, serve):
        pooler = start_pgbouncer(db)
        return serve(pooler, upstream_pooling="session", statement_timeout="7s", max_rows=10).wire()

    @pytest.mark.parametrize("reset", ["select", "reset all", "discard all"])
    def test_declared_session_pooling_gets_the_settings_and_keeps_them(self, client, reset):
        client.ok(reset)

        assert client.value("show statement_timeout") == "7s"
        assert client.value("show default_transaction_read_only") == "on"

    def test_trip_works_through_it(self, client):
        endless = "select generate_series(1, 1e12::bigint)"

        assert client.query(f"begin; {endless}").summary == "C T D*10 E(54000) Z(E)"
        assert client.query("commit").tags == ["ROLLBACK"]
