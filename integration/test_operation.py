"""Signals, workers and file descriptors."""

import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness.barrier import Barrier
from harness.messages import query
from harness.principals import AGENT, ANALYST, principal
from harness.proxy import as_yaml
from harness.target import Role
from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.one_server


def refuses_connections(proxy):
    with suppress(ConnectionError), proxy.dial():
        return False
    return True


def test_reload_applies_from_the_next_statement(db, serve):
    db.execute("create table orders (id int)")
    proxy = serve(config=as_yaml(policies={"default": {"max_rows": 5}}), workers=2)
    idle, busy = proxy.wire(), proxy.wire()
    barrier = Barrier(db)
    barrier.hold(busy, rows=5)
    policy = {"max_rows": 2, "access": "read-write", "statement_timeout": "7min"}

    proxy.reload(as_yaml(policies={"default": policy}))

    barrier.lift()
    assert busy.read_until().summary == "T D*5 C Z(I)"
    for client in (idle, busy, proxy.wire()):
        assert client.query("select generate_series(1, 5)").error.detail["limit"] == 2
        assert client.value("reset all; show statement_timeout") == "7min"
        client.ok("insert into orders values (1)")


def test_reload_takes_away_write_access_inside_a_transaction(db, serve):
    db.execute("create table orders (id int)")
    proxy = serve(config=as_yaml(policies={"default": {"access": "read-write"}}))
    client = proxy.wire()
    client.ok("prepare add as insert into orders values (1)")
    client.ok("begin")

    proxy.reload(as_yaml(policies={"default": {"access": "read-only"}}))

    assert client.query("execute add").error.sqlstate == "25006"
    client.ok("rollback")
    assert client.value("show default_transaction_read_only") == "on"


def test_bad_file_leaves_the_old_configuration(serve):
    proxy = serve(config=as_yaml(policies={"default": {"max_rows": 1}}))
    client = proxy.wire()
    without_certificate = as_yaml(tls={"cert": "missing.crt", "key": "missing.key"})

    assert "max_row" in proxy.try_reload(as_yaml(policies={"default": {"max_row": 9}}))
    assert "pgtether.yaml" in proxy.try_reload("policies: [")
    assert "missing.crt" in proxy.try_reload(without_certificate)

    for session in (client, proxy.wire()):
        assert session.query("select generate_series(1, 2)").error.detail["limit"] == 1


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({}, "no longer has this principal"),
        (principal(Role(AGENT.name, "new-s3cret")), "changes the secret"),
        (principal(AGENT, settings={"app.tenant": "acme"}), "pinned settings"),
    ],
    ids=["removed", "secret", "settings"],
)
def test_reload_ends_the_sessions_that_it_revokes(db, serve, changed, cause):
    proxy = serve(config=as_yaml(upstream=db.url, principals=principal(AGENT) | principal(ANALYST)))
    idle, busy = proxy.as_role(AGENT).wire(), proxy.as_role(AGENT).wire()
    bystander = proxy.as_role(ANALYST).wire()
    Barrier(db).hold(busy)

    proxy.reload(as_yaml(upstream=db.url, principals=changed | principal(ANALYST)))

    for client in (idle, busy):
        error = client.read_to_end().error
        assert (error.severity, error.sqlstate) == ("FATAL", "57P01")
        assert cause in error.message
        db.wait_until_gone(client.pid)
    assert bystander.value("select 1") == "1"
    assert bool(proxy.as_role(AGENT).try_login().errors) == (cause != "pinned settings")


def test_reload_says_what_needs_a_restart(serve):
    proxy = serve(config=as_yaml(workers=1))

    proxy.reload(as_yaml(workers=2))

    assert "restart" in proxy.log_lines("workers")[0]


def test_sigterm_lets_transactions_finish(db, serve):
    db.execute("create table orders (id int)")
    proxy = serve(access="read-write", drain_timeout="1min", lock_timeout="1min", workers=2)
    idle, busy, writer = proxy.wire(), proxy.wire(), proxy.wire()
    barrier = Barrier(db)
    barrier.hold(busy)
    writer.ok("begin; insert into orders values (1)")

    proxy.signal(signal.SIGTERM)

    assert idle.read_to_end().summary == "FATAL(57P01)"
    wait_until(lambda: refuses_connections(proxy), "the port is closed")
    writer.ok("insert into orders values (2)")
    assert writer.query("commit").summary == "C Z(I)"
    barrier.lift()
    assert busy.read_to_end().summary == "T D C Z(I) FATAL(57P01)"
    assert proxy.process.wait(PATIENCE_S) == 0
    assert db.value("select count(*) from orders") == 2


def test_sigterm_cancels_what_outlasts_the_drain(db, serve):
    db.execute("create table orders (id int)")
    proxy = serve(access="read-write", drain_timeout="200ms")
    client = proxy.wire()
    client.send(query("insert into orders values (1); select pg_sleep(60)"))
    db.wait_until_sleeping(client.pid)

    proxy.signal(signal.SIGTERM)

    assert client.read_to_end().error.sqlstate == "57P01"
    assert proxy.process.wait(PATIENCE_S) == 0
    db.wait_until_gone(client.pid)
    assert db.value("select count(*) from orders") == 0


def test_second_signal_exits_at_once(serve):
    proxy = serve(drain_timeout="1min")
    proxy.wire().ok("begin")
    proxy.signal(signal.SIGTERM)
    proxy.wait_for_log("stopping")

    proxy.signal(signal.SIGINT)

    assert proxy.process.wait(PATIENCE_S) == 128 + signal.SIGINT


def test_cancel_finds_its_session_on_any_worker(db, serve):
    client = serve(workers=3).wire()

    # Connections go to the workers in turn.
    for _ in range(3):
        client.send(query("select pg_sleep(30)"))
        db.wait_until_sleeping(client.pid)
        client.cancel()
        assert client.read_until().error.sqlstate == "57014"


def test_workers_share_the_pool_and_the_slots_through_reloads(db, serve):
    config = as_yaml(upstream=db.url, principals=principal(AGENT))
    proxy = serve(config=config, workers=4, max_concurrent=1, queue_timeout="1min")
    # This fails if another statement is running.
    alone = "select pg_try_advisory_xact_lock(1), pg_sleep(0.002)"

    def work():
        for _ in range(5):
            client = proxy.as_role(AGENT).wire()
            assert [client.ok(alone).rows[0][0] for _ in range(5)] == ["t"] * 5
            client.leave()

    with ThreadPoolExecutor(6) as threads:
        workers = [threads.submit(work) for _ in range(6)]
        for _ in range(5):
            proxy.reload()
    for worker in workers:
        worker.result()


def test_running_out_of_descriptors_is_survived(db, serve):
    proxy = serve()
    client = proxy.wire()
    limit = proxy.open_descriptors() + 5
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (limit, limit))

    crowd = [proxy.open() for _ in range(10)]

    proxy.wait_for_log("cannot accept connections")
    assert client.value("select 1") == "1"
    # It was accepted, but nothing is left for its server connection.
    assert "Too many open files" in proxy.log_in(crowd[0]).error.message
    for connection in crowd:
        connection.close()
    wait_until(lambda: not proxy.try_login().errors, "logins work again")


def test_no_kind_of_ending_leaks_a_descriptor(db, serve):
    config = as_yaml(upstream=db.url, principals=principal(AGENT))
    proxy = serve(config=config, pool_idle_timeout="100ms", max_rows=1, login_timeout="2s")
    before = proxy.open_descriptors()

    # These three never hang up.
    proxy.open()
    proxy.as_role(Role(AGENT.name, "guess")).try_login()
    proxy.in_database("nope").try_login()
    for target in (proxy, proxy.as_role(AGENT)):
        target.open().close()
        target.wire().leave()
        target.wire().close()
        tripped, abandoned, terminated = target.wire(), target.wire(), target.wire()
        assert tripped.query("select generate_series(1, 1e7)").error.code == "row_limit"
        tripped.leave()
        abandoned.send(query("select pg_sleep(30)"))
        db.wait_until_sleeping(abandoned.pid)
        abandoned.close()
        db.rows(f"select pg_terminate_backend({terminated.pid})")

    wait_until(lambda: proxy.open_descriptors() == before, "every descriptor is closed")
    wait_until(lambda: not db.backends(), "every backend is gone")
