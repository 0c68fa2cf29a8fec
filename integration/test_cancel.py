"""The work stops after a cancel, a trip or a client's death, and no cancel hits a bystander."""

import threading

import pytest

from harness.barrier import Barrier
from harness.messages import (
    FLUSH,
    PROTOCOL_3_0,
    PROTOCOL_3_2,
    SYNC,
    TERMINATE,
    cancel_request,
    query,
    run,
)
from harness.relay import Faults, Relay
from harness.waiting import wait_until

SLEEP = "select pg_sleep(60)"
ADD = "insert into journal values ('a')"
# Finishes by itself in moments, but is too large for the proxy to have read it all when it trips.
FOUR_MEGABYTES = "select repeat('x', 1000) from generate_series(1, 4000)"


@pytest.fixture(autouse=True)
def journal(db):
    db.execute("create table journal (note text)")


def send_cancel_and_hang_up(proxy, client):
    with proxy.dial() as connection:
        connection.sendall(cancel_request(client.key_pid, client.cancel_key))


@pytest.mark.parametrize("version", [PROTOCOL_3_0, PROTOCOL_3_2], ids=["3.0", "3.2"])
def test_cancel_stops_a_read(db, serve, version):
    client = serve().wire(version)
    client.send(query(SLEEP))
    db.wait_until_sleeping(client.pid)

    client.cancel()

    replies = client.read_until("Z")
    assert replies.summary == "T E(57014) Z(I)"
    assert replies.error.message == "canceling statement due to user request"
    assert client.value("select 1") == "1"


@pytest.mark.parametrize(
    "batch",
    [query(f"{ADD}; {SLEEP}; {ADD}"), run(ADD) + run(SLEEP) + run(ADD) + SYNC],
    ids=["Query", "pipeline"],
)
def test_cancel_undoes_the_batch(db, serve, batch):
    client = serve(access="read-write").wire()
    client.send(batch)
    db.wait_until_sleeping(client.pid)

    client.cancel()

    assert client.read_until("Z").of("CEZ").summary == "C E(57014) Z(I)"
    assert db.value("select count(*) from journal") == 0


def test_cancel_while_idle_does_nothing(serve):
    client = serve().wire()

    client.cancel()

    assert client.stays_silent()
    assert client.query("select pg_sleep(0.05)").summary == "T D C Z(I)"


def test_only_the_whole_right_key_cancels(db, serve):
    proxy = serve(lock_timeout="20s")
    client, neighbour = proxy.wire(PROTOCOL_3_2), proxy.wire(PROTOCOL_3_2)
    barrier = Barrier(db)
    barrier.hold(client)

    key = client.cancel_key
    for wrong in (bytes(len(key)), key[:-1], key + b"\0", b"", neighbour.cancel_key):
        client.cancel(wrong)
    barrier.lift()

    assert client.read_until("Z").summary == "T D C Z(I)"


def test_key_is_the_proxys_own_and_useless_at_the_server(db, serve):
    client = serve(lock_timeout="20s").wire()
    barrier = Barrier(db)
    barrier.hold(client)

    with db.dial() as direct:
        direct.sendall(cancel_request(client.key_pid, client.cancel_key))
        assert direct.recv(1) == b""
    barrier.lift()

    assert client.read_until("Z").summary == "T D C Z(I)"


def test_late_cancel_for_a_trip_spares_the_next_statement(db, serve):
    relay = Relay(db, Faults(cancel_delay_s=0.2))
    client = serve(relay.target, max_rows=10).wire()

    replies = client.exchange(query(FOUR_MEGABYTES), query("select pg_sleep(0.5)"), ready=2)

    assert replies.summary == "T D*10 E(54000) Z(I) T D C Z(I)"
    assert relay.cancels


def test_late_cancel_from_the_client_spares_the_next_statement(db, serve):
    relay = Relay(db, Faults(cancel_delay_s=0.2))
    proxy = serve(relay.target, lock_timeout="20s")
    client = proxy.wire()
    barrier = Barrier(db)
    barrier.hold(client)

    send_cancel_and_hang_up(proxy, client)
    wait_until(lambda: relay.cancels, "the cancel is under way")
    barrier.lift()
    client.read_until("Z")

    assert client.query("select pg_sleep(0.5)").summary == "T D C Z(I)"


def test_raced_trips_hit_no_other_statement_and_commit_nothing(db, serve):
    client = serve(access="read-write", max_rows=10).wire()

    # The sizes sweep the moment at which the cancel arrives across the statement's end.
    for size in range(11, 1000, 20):
        write = f"insert into journal select generate_series(1, {size}) returning repeat(note, 200)"
        replies = client.exchange(query(write), query("select pg_sleep(0.005)"), ready=2)
        assert replies.summary == "T D*10 E(54000) Z(I) T D C Z(I)"

    assert db.value("select count(*) from journal") == 0


def test_lost_cancel_is_repeated(db, serve):
    relay = Relay(db, Faults(lose_cancels=True))
    client = serve(relay.target, max_rows=10).wire()
    client.send(query(f"{FOUR_MEGABYTES} union all select pg_sleep(60)::text"))

    wait_until(lambda: len(relay.cancels) >= 2, "a second cancel is sent")
    relay.faults.lose_cancels = False

    assert client.read_until("Z").error.code == "row_limit"
    db.wait_until_stopped(client.pid)


def test_backend_that_no_cancel_reaches_loses_its_connection(db, serve):
    client = serve(Relay(db, Faults(lose_cancels=True)).target, max_rows=10).wire()

    replies = client.query(f"{FOUR_MEGABYTES} union all select pg_sleep(60)::text")

    assert replies.summary == "T D*10 FATAL(54000)"
    db.wait_until_gone(client.pid)


@pytest.mark.one_server
def test_cancels_that_hang_up_at_once_are_delivered_and_leak_nothing(db, serve):
    proxy = serve()
    client = proxy.wire()
    descriptors = proxy.open_descriptors()

    for hang_ups in [1] * 20 + [1000]:
        client.send(query(SLEEP))
        db.wait_until_sleeping(client.pid)
        for _ in range(hang_ups):
            send_cancel_and_hang_up(proxy, client)
        assert client.read_until("Z").summary == "T E(57014) Z(I)"

    wait_until(lambda: proxy.open_descriptors() <= descriptors, "every socket is closed")


@pytest.mark.parametrize("pooling", [{}, {"upstream_pooling": "session"}], ids=["injected", "set"])
def test_cancels_during_login_cannot_shake_off_the_settings(db, serve, pooling):
    proxy = serve(statement_timeout="7s", **pooling)
    canceller = db.connect()
    done = threading.Event()

    def cancel_everyone_else():
        while not done.wait(0.001):
            canceller.execute("""
                select pg_cancel_backend(pid) from pg_stat_activity
                where usename = user and pid <> pg_backend_pid()""")

    storm = threading.Thread(target=cancel_everyone_else)
    storm.start()
    try:
        clients = [proxy.open() for _ in range(15)]
        admitted = [client for client in clients if proxy.log_in(client).of("Z")]
    finally:
        done.set()
        storm.join()

    for client in [*admitted, proxy.wire()]:
        # Takes any signal that is still pending.
        client.query("select")
        assert client.value("show statement_timeout") == "7s"
        assert client.value("show default_transaction_read_only") == "on"


class TestDisconnect:
    @pytest.mark.parametrize(
        "behind", [b"", TERMINATE, query(SLEEP) * 100], ids=["nothing", "Terminate", "Queries"]
    )
    def test_backend_stops_when_the_client_goes(self, db, serve, behind):
        client = serve().wire()
        # Without this the server would notice by itself.
        client.ok("set client_connection_check_interval = 0")
        client.send(query(SLEEP), behind)
        db.wait_until_sleeping(client.pid)

        client.close()

        db.wait_until_gone(client.pid)

    def test_write_without_its_sync_is_rolled_back(self, db, serve):
        client = serve(access="read-write").wire()
        client.send(run(ADD), FLUSH)
        assert client.read_until("C").tags == ["INSERT 0 1"]

        client.close()

        db.wait_until_gone(client.pid)
        assert db.value("select count(*) from journal") == 0

    def test_backend_blocked_on_writing_is_freed(self, db, serve):
        client = serve(max_bytes="unlimited").wire()
        client.send(query("select repeat('x', 5000000) from generate_series(1, 1000)"))
        db.wait_for_backend(client.pid, "wait_event = 'ClientWrite'")

        client.close()

        db.wait_until_gone(client.pid)


def test_cancel_while_queued_for_a_slot(db, serve):
    proxy = serve(max_concurrent=1, lock_timeout="20s", queue_timeout="20s")
    running, queued = proxy.wire(), proxy.wire()
    barrier = Barrier(db)
    barrier.hold(running)
    queued.send(query("select 1"))

    # A cancel that overtakes the Query does nothing.
    wait_until(lambda: queued.cancel() or not queued.stays_silent(), "the cancel is answered")

    assert queued.read_until("Z").summary == "E(57014) Z(I)"
    barrier.lift()
    assert running.read_until("Z").summary == "T D C Z(I)"
    assert queued.value("select 1") == "1"
