"""max_rows_dropped: DDL that would lose rows is rolled back, and any other DDL passes."""

import pytest

from harness.cluster import SUPERUSER
from harness.messages import COPY_DONE, SYNC, copy_data, query, run
from harness.tenants import ORDER_COUNT, PROTOCOLS, create_tenants, get_fingerprint, send_statement

ALL_ORDERS = {"public.orders": {"dropped": ORDER_COUNT}}
WHOLE_SCHEMA = ALL_ORDERS | {
    "public.products": {"dropped": 500},
    "public.users": {"dropped": 200},
    "public.tenants": {"dropped": 4},
}

ROUTINES = """
create function wipe(name text) returns int language plpgsql as $$ begin
  raise notice 'wiping'; execute format('truncate %I cascade', name); return 7;
end $$;
create function reload() returns void language sql as
  'truncate orders; insert into orders (id) select generate_series(1, 10)';
create table empty (id int);
create domain note as text;
"""

LOSSES = {
    'truncate table "orders" cascade': ALL_ORDERS,
    'drop table "orders" cascade': ALL_ORDERS,
    'alter table "orders" drop column "note"': ALL_ORDERS,
    "alter table orders alter price type bigint, alter note type int using null": ALL_ORDERS,
    "truncate users cascade": ALL_ORDERS | {"public.users": {"dropped": 200}},
    'drop schema "public" cascade': WHOLE_SCHEMA,
    "do $$ begin execute 'drop ' || 'schema public cascade'; end $$": WHOLE_SCHEMA,
    "do $$ begin truncate orders; alter table orders add n serial; end $$": ALL_ORDERS,
    "do $$ begin alter table orders add n serial; truncate orders; end $$": ALL_ORDERS,
    "do $$ begin alter table orders rename to gone; drop table gone; end $$": ALL_ORDERS,
    "select wipe('orders')": ALL_ORDERS,
    "do $$ begin alter table orders alter note type int using null; end $$": ALL_ORDERS,
    "alter table orders alter note type note using cast(null::note as note)": ALL_ORDERS,
}


@pytest.fixture
def fingerprint(db):
    result = create_tenants(db)
    db.execute(ROUTINES)
    return result


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_ddl_that_loses_rows_trips_with_their_count(db, serve, fingerprint, protocol):
    db.cluster.admin.execute("select pg_stat_reset()")
    client = serve(access="schema").wire()

    for sql, tables in LOSSES.items():
        replies = send_statement(client, sql, protocol)

        detail = replies.error.detail
        assert (detail["code"], detail["budget"]) == ("rows_dropped_limit", "max_rows_dropped"), sql
        assert detail["tables"] == tables, sql
        assert (replies.status, get_fingerprint(db)) == ("I", fingerprint), sql


def test_cascade_reaches_columns_and_partitions(db, serve):
    db.execute("""
        create type mood as enum ('calm');
        create type pair as (a int, b int);
        create table person as select 'calm'::mood as mood, (1, null)::pair as pair;
        create table event (day int) partition by list (day);
        create table day1 partition of event for values in (1);
        create table day2 partition of event for values in (2);
        insert into event values (1), (1)""")
    client = serve(access="schema").wire()

    for sql, tables in (
        ("drop type mood cascade", {"public.person": {"dropped": 1}}),
        ("alter table person drop mood, drop pair", {"public.person": {"dropped": 2}}),
        ("drop table event", {"public.day1": {"dropped": 2}}),
        ("drop table day1", {"public.day1": {"dropped": 2}}),
    ):
        assert client.query(sql).error.detail["tables"] == tables, sql
    client.ok("drop table day2; alter table event detach partition day1; drop table event")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_ddl_that_loses_nothing_gets_the_servers_own_replies(db, serve, fingerprint, protocol):
    client = serve(access="schema").wire()
    setup = """
        create table if not exists empty (id int);
        insert into empty values (1); delete from empty;
        create or replace view recent as table empty;
        create index if not exists by_price on orders (price);
        alter table orders drop if exists unused, add unused text,
          add if not exists twice int generated always as (id * 2) stored"""

    for sql in (
        "truncate empty",
        "select wipe('empty')",
        "drop table empty cascade",
        "drop view recent",
        "drop index by_price",
        "drop table if exists nothing",
        "alter table orders drop unused",
        "alter table orders drop twice",
        "alter table users alter tenant type bigint",
        "alter table orders alter price type numeric(9, 0) using round(price, 0),"
        " alter unused type int using 0",
        "do $$ begin alter table products add n serial; alter table products drop n; end $$",
        "do $$ begin raise notice 'once'; drop table empty cascade; end $$",
    ):
        replies = []
        for connection in client, db.wire():
            db.execute(setup)
            replies.append(list(send_statement(connection, sql, protocol).succeeded()))
        assert replies[0] == replies[1], sql
    assert get_fingerprint(db) == fingerprint


@pytest.mark.usefixtures("fingerprint")
def test_a_replayed_statement_keeps_its_parameters_and_its_transaction(db, serve):
    client = serve(access="schema", max_rows_dropped=500).wire()

    assert client.extended("select wipe($1)", "users").error.detail["observed"] == ORDER_COUNT + 200
    replies = client.exchange(
        run("insert into empty values (1)"), run("truncate products"), run("savepoint a"), SYNC
    )
    assert (replies.error.sqlstate, replies.status) == ("25P01", "I")
    assert db.value("select count(*) from products") == 500

    assert client.extended("select wipe($1)", "products").rows == [("7",)]
    assert db.value("select count(*) from products") == 0


def test_a_drop_that_cannot_be_counted_is_refused(db, serve, fingerprint):
    db.execute("""
        create function wipe_orders() returns trigger language plpgsql
          as $$ begin truncate orders; return null; end $$;
        create trigger wiping after insert on empty execute function wipe_orders()""")
    client = serve(access="schema", max_rows_dropped=1_000_000).wire()

    for message in (
        query("insert into empty values (1)"),
        run("insert into empty values (1)") + SYNC,
    ):
        error = client.exchange(message).error
        assert (error.code, get_fingerprint(db)) == ("rows_dropped_limit", fingerprint)
        assert "orders not counted" in error.message


@pytest.mark.parametrize("is_pipelined", [False, True])
@pytest.mark.parametrize(
    "statements",
    [
        ["insert into orders (id) values (0)", "select reload() from tenants limit 1"],
        ["insert into orders (id) values (0)", "select reload()"],
        ["alter table orders alter price type bigint", "select wipe('orders') from tenants"],
        ["alter table orders alter price type bigint", "select wipe('orders')"],
        ["alter table orders alter price type bigint", "insert into empty values (1)"],
        ["alter table orders alter price type bigint", "insert into empty values (2)"],
    ],
)
def test_an_earlier_statement_does_not_hide_a_truncate(
    db, serve, fingerprint, statements, is_pipelined
):
    db.execute("""
        create function wipe_orders() returns trigger language plpgsql
          as $$ begin truncate orders; return null; end $$;
        create trigger at_once after insert on empty
          for each row when (new.id = 1) execute function wipe_orders();
        create constraint trigger at_commit after insert on empty initially deferred
          for each row when (new.id = 2) execute function wipe_orders()""")
    client = serve(access="schema").wire()

    if is_pipelined:
        replies = client.exchange(b"".join(map(run, statements)) + SYNC)
    else:
        replies = client.query("; ".join(["begin", *statements, "commit"]))

    assert replies.error.code == "rows_dropped_limit"
    client.query("rollback")
    assert get_fingerprint(db) == fingerprint


@pytest.mark.usefixtures("fingerprint")
def test_writes_that_follow_a_rewrite_commit(db, serve):
    statements = [
        "do $$ begin alter table orders alter price type bigint;"
        " alter table products add n serial; end $$",
        "insert into empty values (1)",
        "insert into empty values (2)",
        "update orders set price = 7 where id = 1 returning id",
    ]

    replies = serve(access="schema").wire().exchange(b"".join(map(run, statements)) + SYNC)

    assert replies.tags == ["DO", "INSERT 0 1", "INSERT 0 1", "UPDATE 1"]
    assert db.value("select sum(id) from empty") == 3


def test_rows_that_the_session_cannot_see_are_protected(db, serve):
    db.execute("""
        create table hidden as select 1 as id;
        alter table hidden enable row level security, force row level security;
        create table hidden_and_empty (id int);
        alter table hidden_and_empty enable row level security, force row level security;
        create table late (id int)""")
    db.execute(
        "create table unreadable as select 1; grant truncate on unreadable to app", SUPERUSER
    )
    client = serve(access="schema").wire()

    for sql, cause in (
        ("drop table hidden", "row-level security"),
        ("alter table hidden drop id", "row-level security"),
        ("truncate unreadable", "may not read"),
    ):
        assert cause in client.query(sql).error.message, sql
    client.ok("drop table hidden_and_empty; alter table hidden alter id type bigint")

    client.ok("begin isolation level repeatable read; select 1")
    db.execute("insert into late values (1)")
    assert "REPEATABLE READ" in client.query("drop table late").error.message


@pytest.mark.usefixtures("fingerprint")
def test_what_the_principal_created_is_its_own_to_destroy(db, serve):
    proxy = serve(access="schema")
    proxy.wire().ok("""
        create table mine as table orders;
        create table also_mine as table users;
        alter table orders add extra int default 1, add more serial""")
    client = proxy.wire()

    assert serve(access="schema").wire().query("drop table mine").error.code == "rows_dropped_limit"
    assert (
        proxy.as_role(SUPERUSER).wire().query("drop table mine").error.code == "rows_dropped_limit"
    )
    client.ok("truncate also_mine; drop table mine; alter table orders drop extra, drop more")
    client.ok("begin; create table mine as table users; drop table mine; commit")

    client.ok("begin; savepoint a; alter table users add theirs int; rollback to a; commit")
    db.execute("alter table users add theirs int default 1")
    assert client.query("alter table users drop theirs").error.code == "rows_dropped_limit"
    client.ok("alter table also_mine rename to spare; alter table products rename to also_mine")
    assert client.query("drop table also_mine").error.code == "rows_dropped_limit"


@pytest.mark.usefixtures("fingerprint")
def test_truncate_does_not_hide_later_rows_and_copy_freeze_works(db, serve):
    client = serve(access="schema", max_rows_inserted=10, max_rows_dropped=10).wire()
    insert = "insert into empty select generate_series(1, {})"

    client.ok(f"begin; {insert.format(10)}; savepoint a; truncate empty; release a; savepoint b")
    assert client.query(insert.format(11)).error.detail["observed"] == 11
    client.ok("rollback to b; release b; truncate empty")
    client.exchange(
        query("copy empty from stdin (freeze)"), copy_data("1\n"), COPY_DONE
    ).succeeded()
    client.ok("commit")

    assert db.value("select count(*) from empty") == 1


def test_a_count_stops_at_a_million_rows(db, serve):
    db.execute("create unlogged table big as select from generate_series(1, 1100000)")

    error = serve(access="schema").wire().query("drop table big").error

    assert error.detail["tables"] == {"public.big": {"dropped": 1_000_000, "lower_bound": True}}
    assert "dropped at least 1000000 rows" in error.message


def test_table_names_are_valid_in_any_client_encoding(db, serve):
    db.execute('create table "注文\n""x" as select 1; create table "é" as select 1')
    proxy = serve(access="schema")

    error = proxy.wire().query('drop table "注文\n""x"').error
    assert list(error.detail["tables"]) == ['public."注文\n""x"']
    assert '"注文?""x" 1' in error.message
    error = proxy.wire(client_encoding="LATIN1").query('drop table "é"'.encode("latin-1")).error
    assert list(error.detail["tables"]) == ['public."é"']
    assert error.message.isascii()
