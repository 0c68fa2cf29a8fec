"""Two proxies that share their limits through Redis."""

import signal

import pytest

from harness.barrier import Barrier
from harness.messages import cancel_request, query
from harness.redis_server import PASSWORD, RedisServer
from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.one_server

PATIENT = {"lock_timeout": "1min", "queue_timeout": "1min"}


@pytest.fixture
def redis(db, tmp_path):
    return RedisServer(tmp_path, db.cleanup)


@pytest.fixture
def replicas(serve, redis):
    return lambda **settings: [serve(state=redis.url, **settings) for _ in range(2)]


def test_wrong_password_stops_the_start_and_is_not_shown(redis, serve):
    with pytest.raises(AssertionError, match="password was not accepted") as failure:
        serve(state=redis.url.replace(PASSWORD, "wrong-s3cret"))

    assert "s3cret" not in str(failure.value)


def test_quota_is_shared(redis, replicas):
    first, second = replicas(quotas="[{per: 365d, rows: 10}]")
    first.wire().ok("select generate_series(1, 7)")

    def stored_rows():
        keys = redis.call("keys", "pgtether:1:usage:*")
        return [redis.call("hget", key, "rows") for key in keys]

    wait_until(lambda: stored_rows() == [["7"]], "the count is stored")
    assert second.wire().query("select generate_series(1, 7)").summary == "T D*3 E(54000) Z(I)"
    wait_until(lambda: stored_rows() == [["10"]], "the rest is stored")
    client = first.wire()
    wait_until(lambda: client.query("select where false").errors, "the first replica knows")


def test_slots_are_shared(db, replicas):
    clients = [proxy.wire() for proxy in replicas(max_concurrent=3, **PATIENT) for _ in range(4)]
    barrier = Barrier(db)

    for client in clients:
        barrier.approach(client)

    wait_until(lambda: barrier.held() >= 3, "the slots are taken")
    assert clients[0].stays_silent(0.5)
    assert barrier.held() == 3
    barrier.lift()
    for client in clients:
        client.read_until().succeeded()


def test_one_slot_passes_back_and_forth_and_is_never_used_twice(replicas):
    clients = [proxy.wire() for proxy in replicas(max_concurrent=1, **PATIENT) for _ in range(2)]
    alone = "select pg_try_advisory_xact_lock(1), extract(epoch from now()), pg_sleep(0.01)"

    for client in clients:
        client.send(query(alone) * 30)
    results = [client.read_until("Z", 30).succeeded().rows for client in clients]

    assert {row[0] for rows in results for row in rows} == {"t"}
    starts, ends = ([float(rows[index][1]) for rows in results] for index in (0, -1))
    assert max(starts) < min(ends), "a busy replica kept the slot to itself"


def test_lease_of_a_dead_replica_expires(db, replicas):
    doomed, survivor = replicas(max_concurrent=1, **PATIENT)
    Barrier(db).hold(doomed.wire())
    client = survivor.wire()
    client.send(query("select 1"))
    assert client.stays_silent(0.5)

    doomed.signal(signal.SIGKILL)
    doomed.process.wait(PATIENCE_S)

    assert client.read_until().rows == [("1",)]


def test_replica_that_stops_gives_its_slots_back(db, redis, serve):
    proxy = serve(state=redis.url, drain_timeout="1ms", **PATIENT)
    Barrier(db).hold(proxy.wire())
    assert redis.call("keys", "*") == ["pgtether:1:slots:app"]

    proxy.signal(signal.SIGTERM)

    assert proxy.process.wait(PATIENCE_S) == 0
    assert redis.call("dbsize") == ["0"]


def test_cancel_that_reaches_the_other_replica(db, replicas):
    home, other = replicas()
    client = home.wire()

    def cancel_at_the_other(key):
        connection = other.open()
        connection.send(cancel_request(client.key_pid, key))
        assert connection.read_bytes(1) == b""

    client.send(query("select pg_sleep(30)"))
    db.wait_until_sleeping(client.pid)
    cancel_at_the_other(bytes(byte ^ 1 for byte in client.cancel_key))
    assert client.stays_silent()
    cancel_at_the_other(client.cancel_key)
    assert client.read_until().error.sqlstate == "57014"


def test_cancel_connection_stays_open_until_the_store_has_the_cancel(redis, replicas):
    home, other = replicas()
    client = home.wire()
    connection = other.open()
    redis.call("client", "pause", "500")

    connection.send(cancel_request(client.key_pid, client.cancel_key))
    assert connection.read_bytes(1) == b""

    # Had the pause not been waited out, the cancel would arrive in time to hit this.
    client.ok("select pg_sleep(0.7)")


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_store_that_is_down_fails_closed_and_recovers(db, redis, serve, fault):
    db.execute("create table orders (id int)")
    proxy = serve(state=redis.url, access="read-write", log_level="debug")
    client, writer = proxy.wire(), proxy.wire()
    writer.ok("begin; insert into orders values (1)")

    if fault == "killed":
        redis.stop()
    else:
        redis.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: client.query("select 1").errors, "statements are refused")

    error = client.query("select 1").error
    assert "state store is unavailable" in error.message
    assert (error.code, error.detail["retry_after_s"]) == ("concurrency_limit", 1)
    assert writer.ok("commit").tags == ["COMMIT"]

    if fault == "killed":
        redis.start()
    else:
        redis.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not client.query("select 1").errors, "statements run again")
    proxy.wait_for_log("works again")
    assert redis.call("pubsub", "numsub", "pgtether:1:cancel:0")[1] != "0"
    assert PASSWORD not in proxy.log + error.text
