"""Whatever dies at whichever step, no write is applied twice or reported wrongly."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.barrier import Barrier
from harness.cluster import Cluster, Database
from harness.mcp import Envelope, Mcp, StdioClient, envelope_in
from harness.redis_server import PASSWORD, RedisServer
from harness.tripwire import Tripwire
from harness.waiting import wait_until

TABLE = "create table entry (note text)"
ADD = "insert into entry values ($1)"

# What is about to pass between the proxy and the server. The first COMMIT is the one that makes the
# transaction's id safe.
STEPS = {
    "before the claim": (b"pg_current_xact_id", 1),
    "claimed": (b"pg_logical_emit_message", 1),
    "before the statement": (b"insert into entry", 1),
    "after the statement": (b"INSERT 0 1", 1),
    "before the receipt": (b"set_config('synchronous_commit'", 1),
    "before COMMIT": (b"\0COMMIT\0", 2),
    "after COMMIT": (b"\x0bCOMMIT\0", 2),
}


def start(client: StdioClient, key: str) -> int:
    return client.start("run_write", sql=ADD, params=[key], idempotency_key=key)


def write(client: StdioClient, key: str) -> Envelope:
    return envelope_in(client.response(start(client, key)))


def run_to(step: str, wire: Tripwire, client: StdioClient, key: str | None = None) -> int:
    wire.arm(*STEPS[step])
    call = start(client, key or step)
    wire.wait()
    return call


def applied(db: Database, key: str) -> int:
    return int(db.value(f"select count(*) from entry where note = '{key}'"))


def assert_retry_settles(client: StdioClient, db: Database, key: str, committed: bool) -> None:
    assert applied(db, key) == committed, key
    result = write(client, key).result
    assert result["replayed"] is committed, key
    assert db.rows(f"select xmin::text from entry where note = '{key}'") == [
        (result["receipt"]["transaction_id"],)
    ]
    assert write(client, key).result["receipt"] == result["receipt"]


def kill(client: StdioClient) -> None:
    client.process.kill()
    client.process.wait()


@pytest.fixture
def redis(db: Database, tmp_path: Path) -> RedisServer:
    return RedisServer(tmp_path, db.cleanup)


@pytest.fixture
def doomed(server_programs: Path) -> Iterator[Database]:
    """A server of this test's own, which leaves all that it can unwritten."""
    with ExitStack() as cleanup:
        cluster = Cluster(server_programs)
        cleanup.callback(cluster.destroy)
        db = cluster.empty_database(cleanup)
        db.execute(TABLE)
        cluster.admin.execute("alter role app set synchronous_commit = off")
        cluster.admin.execute("alter system set wal_writer_delay = '10s'")
        cluster.admin.execute("select pg_reload_conf()")
        yield db


def bring_back(db: Database, wire: Tripwire) -> None:
    db.cluster.recover()
    wire.lead_to(db.cluster.port)


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_the_proxy_is_killed(
    mcp: Mcp, db: Database, tmp_path: Path, store: str, request: pytest.FixtureRequest
) -> None:
    db.execute(TABLE)
    state = request.getfixturevalue("redis").url if store == "redis" else tmp_path / "state.db"
    wire = Tripwire(db)
    client = mcp(wire.target, access="read-write", state=state)

    for step in STEPS:
        run_to(step, wire, client)
        kill(client)
        wire.release()
        client = mcp(wire.target, access="read-write", state=state)
        assert_retry_settles(client, db, step, committed=step == "after COMMIT")


def test_the_connection_is_lost(mcp: Mcp, db: Database) -> None:
    db.execute(TABLE)
    wire = Tripwire(db)
    client = mcp(wire.target, access="read-write")

    for step in STEPS:
        call = run_to(step, wire, client)
        wire.release()
        reply = envelope_in(client.response(call))
        if step == "after COMMIT":
            assert reply.result["committed"] is True
        else:
            assert (reply.code, reply.error["retryable"]) == ("postgres_connection_failed", True)
        assert_retry_settles(client, db, step, committed=reply["ok"])


def test_the_server_is_killed(mcp: Mcp, doomed: Database) -> None:
    wire = Tripwire(doomed)
    client = mcp(wire.target, access="read-write")

    for step in STEPS:
        call = run_to(step, wire, client)
        doomed.cluster.crash()
        wire.release()
        error = envelope_in(client.response(call)).error
        expected = "outcome_unknown" if "COMMIT" in step else "postgres_connection_failed"
        assert (error["code"], error["retryable"]) == (expected, True), step

        bring_back(doomed, wire)
        # These would take the write's id, if the server had forgotten it, and commit.
        for _ in range(5):
            doomed.value("select pg_current_xact_id()")
        assert_retry_settles(client, doomed, step, committed=step == "after COMMIT")

    receipt = write(client, "answered").result["receipt"]
    doomed.cluster.crash()
    bring_back(doomed, wire)
    assert applied(doomed, "answered") == 1
    assert write(client, "answered").result["receipt"] == receipt


def test_after_a_failover_the_outcome_is_unknown(
    mcp: Mcp, db: Database, doomed: Database, tmp_path: Path
) -> None:
    settings = {"access": "read-write", "state": tmp_path / "state.db"}
    wire = Tripwire(doomed)
    client = mcp(wire.target, **settings)
    receipt = write(client, "settled").result["receipt"]
    in_doubt = ["before COMMIT", "after COMMIT"]
    for step in "after the statement", *in_doubt:
        victim = mcp(wire.target, **settings)
        run_to(step, wire, victim)
        kill(victim)
        wire.release()

    doomed.cluster.crash()
    (doomed.cluster.folder / "data/standby.signal").touch()
    bring_back(doomed, wire)
    assert write(client, "before COMMIT").code == "outcome_unknown"
    assert "is a standby" in write(client, "new").error["message"]
    assert doomed.value("select pg_promote()") is True

    for step in in_doubt:
        error = write(client, step).error
        assert (error["code"], error["retryable"]) == ("outcome_unknown", False)
    assert [applied(doomed, step) for step in in_doubt] == [0, 1]
    assert_retry_settles(client, doomed, "after the statement", committed=False)
    again = write(client, "settled")
    assert again.result["receipt"] == receipt
    assert [warning["code"] for warning in again["warnings"]] == ["server_changed"]

    # Another cluster, whose database has the same name.
    db.execute(TABLE)
    elsewhere = mcp(db, **settings)
    assert write(elsewhere, "settled").code == "idempotency_conflict"
    assert write(elsewhere, "after COMMIT").code == "outcome_unknown"


def test_a_call_is_cancelled(mcp: Mcp, db: Database) -> None:
    db.execute(TABLE)
    wire = Tripwire(db)
    client = mcp(wire.target, access="read-write")

    for step in STEPS:
        call = run_to(step, wire, client)
        cancel = {"method": "notifications/cancelled", "params": {"requestId": call}}
        client.send({"jsonrpc": "2.0", **cancel})
        client.request("ping")
        # A COMMIT that is on its way may get there.
        wire.release(passes=True)
        result = write(client, step).result
        assert applied(db, step) == 1
        if step != "before COMMIT":
            assert result["replayed"] is (step == "after COMMIT"), step


def test_a_commit_that_times_out_is_reported_as_the_server_ends_it(mcp: Mcp, db: Database) -> None:
    db.execute(f"""{TABLE};
        create function linger() returns trigger language plpgsql
          as 'begin perform pg_advisory_xact_lock_shared(1); return null; end';
        create constraint trigger linger after insert on entry initially deferred
          for each row execute function linger()""")
    client = mcp(access="read-write", statement_timeout="1s", lock_timeout="1min")
    barrier = Barrier(db)

    assert write(client, "slow").code == "statement_timeout"
    barrier.lift()
    assert_retry_settles(client, db, "slow", committed=False)


def test_two_replicas_on_redis_run_a_write_once(mcp: Mcp, db: Database, redis: RedisServer) -> None:
    db.execute(TABLE)
    wire = Tripwire(db)
    first = mcp(wire.target, access="read-write", state=redis.url)
    second = mcp(access="read-write", state=redis.url)
    asking = "select from pg_stat_activity where query ~ 'xact_[s]tatus'"

    for key, dies in ("lives", False), ("dies", True):
        wait_until(lambda: not db.rows(asking), "no call waits")
        call = run_to("before COMMIT", wire, first, key)
        rival = start(second, key)
        wait_until(lambda: db.rows(asking), "the rival waits")
        if dies:
            kill(first)
        wire.release(passes=not dies)

        result = envelope_in(second.response(rival)).result
        assert (result["replayed"], applied(db, key)) == (not dies, 1)
        if not dies:
            assert envelope_in(first.response(call)).result["receipt"] == result["receipt"]
    lifetimes = [int(redis.call("ttl", key)[0]) for key in redis.call("keys", "*:receipt:*")]
    assert [round(seconds / 86_400) for seconds in lifetimes] == [7, 7]


@pytest.mark.one_server
def test_a_write_whose_record_cannot_be_kept_does_not_commit(
    mcp: Mcp, db: Database, redis: RedisServer
) -> None:
    db.execute(TABLE)
    wire = Tripwire(db)
    client = mcp(wire.target, access="read-write", state=redis.url)

    for mishap in lambda: redis.call("flushall"), redis.stop:
        call = run_to("before the receipt", wire, client, "k")
        mishap()
        wire.release(passes=True)
        assert envelope_in(client.response(call)).code == "state_unavailable"
    reply = write(client, "k")
    assert not reply["ok"]
    assert PASSWORD not in str(reply) + client.log

    redis.start()
    wait_until(lambda: client.sql("select")["ok"], "the proxy has found Redis again")
    assert_retry_settles(client, db, "k", committed=False)
