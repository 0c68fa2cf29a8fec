"""max_connections, and max_concurrent with its queue."""

import pytest

from harness.barrier import Barrier
from harness.cluster import MD5_USER, OWNER
from harness.messages import SYNC, query, run
from harness.principals import AGENT, principal
from harness.proxy import as_yaml
from harness.target import Role
from harness.waiting import wait_until

pytestmark = pytest.mark.one_server

PATIENT = {"lock_timeout": "1min", "queue_timeout": "1min"}


def enqueue(client, *messages):
    client.send(*messages)
    assert client.stays_silent()


@pytest.mark.parametrize("role", [OWNER, AGENT], ids=["relayed", "secret"])
def test_max_connections_counts_each_principals_logins(db, serve, role):
    proxy = serve(config=as_yaml(upstream=db.url, principals=principal(AGENT)), max_connections=2)
    target = proxy.as_role(role)
    # Neither of these has proved who it is.
    target.open()
    proxy.as_role(Role(role.name, "guess")).try_login()
    first, _second = target.wire(), target.wire()

    error = target.try_login().error

    assert (error.severity, error.sqlstate, error.code) == ("FATAL", "53300", "connection_limit")
    assert proxy.as_role(MD5_USER).try_login().succeeded()
    first.leave()
    assert target.try_login().succeeded()


def test_queue_is_served_in_order_of_arrival(db, serve):
    proxy = serve(max_concurrent=1, workers=3, **PATIENT)
    running, *waiting = (proxy.wire() for _ in range(5))
    barrier = Barrier(db)
    barrier.hold(running)
    waiting.reverse()
    for client in waiting:
        enqueue(client, run("select extract(epoch from clock_timestamp())"), SYNC)
    assert proxy.as_role(MD5_USER).wire().value("select 1") == "1"

    barrier.lift()

    starts = [float(client.read_until().succeeded().rows[0][0]) for client in waiting]
    assert starts == sorted(starts)


def test_no_more_than_max_concurrent_run(db, serve):
    proxy = serve(max_concurrent=3, workers=2, **PATIENT)
    clients = [proxy.wire() for _ in range(8)]
    barrier = Barrier(db)

    for client in clients:
        barrier.approach(client)

    wait_until(lambda: barrier.held() >= 3, "the slots are taken")
    assert clients[-1].stays_silent(0.3)
    assert barrier.held() == 3
    barrier.lift()
    for client in clients:
        client.read_until().succeeded()


def test_wait_ends_at_queue_timeout_and_aborts_like_any_error(db, serve):
    db.execute("create table orders (id int)")
    proxy = serve(max_concurrent=1, queue_timeout="200ms", lock_timeout="1min", access="read-write")
    running, reader, writer = proxy.wire(), proxy.wire(), proxy.wire()
    writer.ok("begin; insert into orders values (1)")
    barrier = Barrier(db)
    barrier.hold(running)

    assert reader.query("select 1").error.code == "concurrency_limit"
    assert reader.extended("select 1").summary == "E(54000) Z(I)"
    assert writer.query("select 1").summary == "E(54000) Z(E)"
    assert writer.ok("commit").tags == ["ROLLBACK"]

    barrier.lift()
    running.read_until()
    assert reader.value("select count(*) from orders") == "0"


def test_time_in_the_queue_is_not_the_statements(db, serve):
    config = as_yaml(policies={"default": {"max_concurrent": 1, **PATIENT}})
    proxy = serve(config=config)
    running, waiting = proxy.wire(), proxy.wire()
    barrier = Barrier(db)
    barrier.hold(running)
    hasty = {"max_concurrent": 1, "statement_timeout": "1s", **PATIENT}
    proxy.reload(as_yaml(policies={"default": hasty}))

    waiting.send(query("select 1"))

    assert waiting.stays_silent(1.2)
    barrier.lift()
    waiting.read_until().succeeded()


def test_cancelled_or_abandoned_statement_leaves_the_queue_and_never_runs(db, serve):
    db.execute("create sequence numbers")
    proxy = serve(max_concurrent=1, access="read-write", workers=2, **PATIENT)
    running, cancelled, abandoned, last = (proxy.wire() for _ in range(4))
    Barrier(db).hold(running)
    for client in (cancelled, abandoned, last):
        enqueue(client, query("select nextval('numbers')"))

    cancelled.cancel()
    assert cancelled.read_until().summary == "E(57014) Z(I)"
    abandoned.close()
    db.wait_until_gone(abandoned.pid)
    running.close()

    assert last.read_until().rows == [("1",)]
    assert cancelled.value("select nextval('numbers')") == "2"


@pytest.mark.parametrize("more_work", [False, True], ids=["commit", "more_work_first"])
def test_lock_holder_is_not_stuck_behind_those_who_wait_for_it(db, serve, more_work):
    db.execute("create table stock as select 0 as sold")
    proxy = serve(max_concurrent=1, access="read-write", **PATIENT)
    holder, blocked, queued = proxy.wire(), proxy.wire(), proxy.wire()
    sell = "update stock set sold = sold + 1"
    holder.ok(f"begin; {sell}")
    blocked.send(query(sell))
    db.wait_for_backend(blocked.pid, "wait_event_type = 'Lock'")
    enqueue(queued, query(sell))

    if more_work:
        holder.extended(sell).succeeded()
    holder.ok("commit")

    blocked.read_until().succeeded()
    queued.read_until().succeeded()
    assert db.value("select sold from stock") == 3 + more_work


def test_observe_mode_queues_and_refuses_nothing(db, serve):
    quotas = "[{per: 365d, statements: 1}]"
    proxy = serve(mode="observe", max_concurrent=1, max_connections=1, quotas=quotas)
    running, other = proxy.wire(), proxy.wire()
    Barrier(db).hold(running)

    assert other.value("select 1") == "1"
    proxy.wait_for_log("would trip quota_exceeded")
