"""Server connections that pass from one session of a principal with a secret to the next."""

import pytest

from harness.barrier import Barrier
from harness.cluster import SUPERUSER
from harness.messages import (
    FLUSH,
    SYNC,
    TERMINATE,
    bind,
    copy_data,
    execute,
    parse,
    query,
    run,
)
from harness.principals import AGENT, ANALYST, principal
from harness.proxy import as_yaml
from harness.relay import Faults, Relay
from harness.waiting import wait_until

one_server = pytest.mark.one_server


@pytest.fixture
def pooling(db, serve):
    def start(upstream=db, **settings):
        principals = principal(AGENT) | principal(ANALYST)
        return serve(config=as_yaml(upstream=upstream.url, principals=principals), **settings)

    return start


def visit(target, **parameters):
    """The backend that a short session gets."""
    client = target.wire(**parameters)
    assert client.value("select pg_backend_pid()") == str(client.pid)
    client.leave()
    return client.pid


@one_server
def test_only_the_same_principal_and_parameters_share(pooling):
    proxy = pooling()
    agent = proxy.as_role(AGENT)

    def backends():
        return [
            visit(agent),
            visit(agent, application_name="other"),
            visit(agent, options="-c search_path=other"),
            visit(proxy.as_role(ANALYST)),
        ]

    first = backends()
    assert len(set(first)) == len(first)
    assert backends() == first
    assert visit(proxy) != visit(proxy), "a client with its own credentials is never pooled"


def test_next_client_finds_nothing_of_the_last(db, pooling):
    db.execute("create table orders (id int); create sequence numbers")
    agent = pooling(access="schema").as_role(AGENT)
    first = agent.wire()
    fresh = first.ok("select name, setting from pg_settings order by 1").rows
    first.ok("""
        set timezone = 'Asia/Tokyo'; set statement_timeout = '9s'; set application_name = 'left';
        create temp table scratch (); prepare named as select 1; listen news;
        select pg_advisory_lock(1), nextval('numbers');
        declare held cursor with hold for select 1
    """)
    first.ok("begin; insert into orders values (1)")
    first.exchange(parse("select 1", "parsed"), parse("select 2"), SYNC).succeeded()
    first.leave()

    second = agent.wire()

    assert second.pid == first.pid
    assert second.greeting.parameters == first.greeting.parameters
    assert second.exchange(bind(), execute(), SYNC).error.sqlstate == "26000"
    assert second.ok("select name, setting from pg_settings order by 1").rows == fresh
    assert second.query("select currval('numbers')").error.sqlstate == "55000"
    for leftovers in (
        "orders",
        "pg_prepared_statements",
        "pg_cursors where name = 'held'",
        "pg_listening_channels()",
        "pg_locks where locktype = 'advisory'",
        "pg_class where relname = 'scratch'",
    ):
        assert second.value(f"select count(*) from {leftovers}") == "0", leftovers
    second.exchange(parse("select 1", "parsed"), SYNC).succeeded()


def test_what_a_reset_would_leave_does_not_reach_the_next_client(pooling):
    agent = pooling().as_role(AGENT)

    def after(sql):
        first = agent.wire()
        first.ok(sql)
        first.leave()
        second = agent.wire()
        assert second.value("select current_setting('app.who', true) is null") == "t"
        drawn = second.value("select random()")
        second.leave()
        return drawn

    for sql in ["set app.who = me", "prepare sow as select setseed(0.5); execute sow"]:
        assert after(sql) != after(sql), sql


@one_server
def test_client_that_hangs_up_while_idle_leaves_a_clean_connection(db, pooling):
    agent = pooling().as_role(AGENT)
    client = agent.wire()
    client.query("begin; select 1/0")

    client.close()

    db.wait_for_backend(client.pid, "state = 'idle'")
    wait_until(lambda: agent.wire().pid == client.pid, "another client gets it")


@pytest.mark.parametrize(
    ("messages", "last_reply"),
    [
        (run("insert into orders values (1)") + FLUSH, "C"),
        (query("copy orders from stdin") + copy_data("1\n"), "G"),
        (query("insert into orders values (1); select pg_sleep(30)"), ""),
    ],
    ids=["batch_without_sync", "copy", "running"],
)
def test_connection_in_doubt_is_closed(db, pooling, messages, last_reply):
    db.execute("create table orders (id int)")
    agent = pooling(access="read-write").as_role(AGENT)
    client = agent.wire()
    client.send(messages)
    if last_reply:
        client.read_until(last_reply)
    else:
        db.wait_until_sleeping(client.pid)

    client.close()

    db.wait_until_gone(client.pid)
    assert agent.wire().value("select count(*) from orders") == "0"


@one_server
def test_cancel_in_flight_never_hits_the_next_client(db, pooling):
    relay = Relay(db, Faults(cancel_delay_s=0.5))
    agent = pooling(relay.target).as_role(AGENT)
    first = agent.wire()
    first.send(query("select pg_sleep(0.2)"))
    db.wait_for_backend(first.pid, "query like '%pg_sleep%'")
    first.cancel()
    first.send(TERMINATE)
    db.wait_until_stopped(first.pid)

    agent.wire().ok("select pg_sleep(0.7)")


@one_server
def test_old_clients_cancel_key_is_useless(db, pooling):
    agent = pooling().as_role(AGENT)
    first = agent.wire()
    first.leave()
    second = agent.wire()
    assert second.pid == first.pid
    barrier = Barrier(db)
    barrier.hold(second)

    first.cancel()

    assert second.stays_silent(0.2)
    barrier.lift()
    second.read_until().succeeded()


@one_server
def test_connection_that_died_in_the_pool_is_passed_over(db, pooling):
    relay = Relay(db)
    agent = pooling(relay.target).as_role(AGENT)

    for end in (
        lambda pid: db.rows(f"select pg_terminate_backend({pid})"),
        lambda _: relay.sever(),
    ):
        dead = visit(agent)
        end(dead)
        db.wait_until_gone(dead)
        relay.wait_until_unused()
        assert visit(agent) != dead


@one_server
@pytest.mark.parametrize("size", [0, 2])
def test_pool_size_bounds_the_idle_connections(db, pooling, size):
    agent = pooling(pool_size=size).as_role(AGENT)
    clients = [agent.wire() for _ in range(4)]

    for client in clients:
        client.leave()

    kept = {client.pid for client in clients[4 - size :]}
    wait_until(lambda: set(db.backends()) == kept, "only the latest are kept")


@one_server
def test_idle_connections_expire(db, pooling):
    db.wait_until_gone(visit(pooling(pool_idle_timeout="200ms").as_role(AGENT)))


@one_server
def test_reload_empties_the_pool(db, pooling):
    proxy = pooling()
    running = proxy.as_role(AGENT).wire()
    pooled = visit(proxy.as_role(AGENT))

    proxy.reload()
    running.leave()

    db.wait_until_gone(pooled)
    db.wait_until_gone(running.pid)


@one_server
@pytest.mark.parametrize("profiles_own", [False, True], ids=["further", "own"])
def test_drop_database_is_not_blocked(db, pooling, profiles_own):
    db.cleanup.callback(db.cluster.admin.execute, "drop database if exists test_x with (force)")
    db.cluster.admin.execute("create database test_x")
    upstream = db.as_role(SUPERUSER).in_database("test_x" if profiles_own else db.database)
    agent = pooling(upstream, access="schema", databases="test_*,postgres").as_role(AGENT)

    visit(agent.in_database("test_x"))
    runner = agent.in_database("postgres").wire()
    visit(agent.in_database("test_x"))

    runner.ok("drop database test_x")
