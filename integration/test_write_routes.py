"""The budgets on changed and inserted rows count every route, and only what could commit."""

import pytest

from harness.cluster import SUPERUSER
from harness.messages import COPY_DONE, SYNC, copy_data, function_call, query, run
from harness.tenants import ORDER_COUNT, PROTOCOLS, create_tenants, get_fingerprint, send_statement

ALL_ORDERS_DELETED = {"public.orders": {"deleted": ORDER_COUNT}}
LO_UNLINK_OID = 964

INDIRECT_ROUTES = """
create table by_rule (id int);
create rule soft_delete as on delete to by_rule do instead update orders set note = null;
create table by_trigger (id int);
create function clear_notes() returns trigger language plpgsql
  as $$ begin update orders set note = null; return null; end $$;
create trigger soft_delete before delete on by_trigger for each row execute function clear_notes();
create table deferring (id int);
create function delete_orders() returns trigger language plpgsql
  as $$ begin delete from orders; return null; end $$;
create constraint trigger late after insert on deferring initially deferred
  for each row execute function delete_orders();
create view archiving as select archive_all()::text;
insert into by_rule values (1);
insert into by_trigger values (1);
"""

ROUTES = {
    "delete from tenants where id in (1, 2)": {
        "public.orders": {"deleted": 10_000},
        "public.users": {"deleted": 100},
        "public.tenants": {"deleted": 2},
    },
    "update products set price = 0": {
        "public.orders": {"updated": ORDER_COUNT},
        "public.products": {"updated": 500},
    },
    "call purge_orders()": ALL_ORDERS_DELETED,
    "select archive_all()": ALL_ORDERS_DELETED,
    "table archiving": ALL_ORDERS_DELETED,
    "delete from by_rule where id = 1": {"public.orders": {"updated": ORDER_COUNT}},
    "delete from by_trigger where id = 1": {"public.orders": {"updated": ORDER_COUNT}},
    "do $$ begin update orders set note = null; end $$": {
        "public.orders": {"updated": ORDER_COUNT}
    },
    "insert into orders select id from orders on conflict (id) do update set note = null": {
        "public.orders": {"updated": ORDER_COUNT}
    },
}


@pytest.fixture
def fingerprint(db):
    return create_tenants(db)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_route_trips_with_its_true_effect(db, serve, fingerprint, protocol):
    db.execute(INDIRECT_ROUTES)
    client = serve(access="schema").wire()

    for sql, tables in ROUTES.items():
        replies = send_statement(client, sql, protocol)

        detail = replies.error.detail
        assert (detail["code"], detail["budget"]) == ("rows_changed_limit", "max_rows_changed"), sql
        assert detail["tables"] == tables, sql
        assert (replies.status, get_fingerprint(db)) == ("I", fingerprint), sql


@pytest.mark.usefixtures("fingerprint")
def test_the_error_names_each_table_and_the_key(serve):
    error = serve(access="read-write").wire().query("delete from tenants where id = 1").error

    assert error.message == (
        "pgtether: statement deleted 5051 rows (orders 5000 by cascade, users 50 by cascade, "
        "tenants 1), over max_rows_changed (1000), and was rolled back; check its WHERE clause, "
        "or ask the user to raise max_rows_changed to 5051"
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_deferred_trigger_trips_before_the_commit(db, serve, fingerprint, protocol):
    db.execute(INDIRECT_ROUTES)
    client = serve(access="read-write").wire()

    for sql in (
        "insert into deferring values (1)",
        "with w as (insert into deferring values (1)) select",
    ):
        replies = send_statement(client, sql, protocol)

        assert replies.error.detail["tables"]["public.orders"] == {"deleted": ORDER_COUNT}
        assert (replies.status, get_fingerprint(db)) == ("I", fingerprint)
        assert db.value("select count(*) from deferring") == 0
    assert "SET CONSTRAINTS can only" not in db.cluster.log


def test_a_cursor_with_hold_reads_but_cannot_write_at_commit(db, serve, fingerprint):
    client = serve(access="read-write").wire()

    for protocol in PROTOCOLS:
        replies = send_statement(
            client, "declare c cursor with hold for select archive_all()", protocol
        )
        assert (replies.error.code, replies.status) == ("statement_denied", "I")
        assert get_fingerprint(db) == fingerprint

    client.ok("begin; delete from orders where id = 1")
    client.ok("declare c cursor with hold for table tenants; commit")
    assert len(client.ok("fetch all c").rows) == 4
    client.ok("delete from orders where id = 2")


def test_a_large_object_counts_once_whatever_its_size(db, serve):
    db.execute("select lo_from_bytea(5000 + n, 'x') from generate_series(1, 1001) n")
    db.execute("select lo_from_bytea(4242, convert_to(repeat('x', 5000000), 'UTF8'))")
    client = serve(access="read-write").wire()

    client.exchange(function_call(LO_UNLINK_OID, "4242")).succeeded()
    for function in "lo_unlink(oid)", "lo_put(oid, 0, 'y')":
        error = client.query(f"select count({function}) from pg_largeobject_metadata").error
        assert (error.code, error.detail["observed"]) == ("rows_changed_limit", 1001)
    assert db.value("select count(*) from pg_largeobject where data = 'x'") == 1001


@pytest.mark.usefixtures("fingerprint")
def test_inserts_have_a_budget_of_their_own(db, serve):
    client = serve(access="schema").wire()
    rows = "".join(f"{number}\n" for number in range(50_000))
    values = ", ".join(f"({number})" for number in range(2000))

    db.execute("create table seed (n int)")
    client.ok(f"insert into seed values {values}")
    client.exchange(query("copy seed from stdin"), copy_data(rows), COPY_DONE).succeeded()
    for sql, table in (
        ("create temp table big as select generate_series(0, 100000)", "pg_temp.big"),
        ("select generate_series(0, 100000) into big", "public.big"),
        ("create materialized view big as select generate_series(0, 100000)", "public.big"),
        ("insert into seed select generate_series(0, 100000)", "public.seed"),
    ):
        detail = client.query(sql).error.detail
        assert (detail["budget"], detail["tables"]) == (
            "max_rows_inserted",
            {table: {"inserted": 100_001}},
        )
    assert db.value("select count(*) from seed") == 52_000


@pytest.mark.usefixtures("fingerprint")
def test_temporary_tables_and_refreshed_views_lose_nothing(db, serve):
    db.execute("""
        create materialized view notes as select id, note from orders;
        create unique index on notes (id);
        create function count_with_scratch(int) returns bigint language plpgsql as $$
        declare total bigint;
        begin
          create temp table work as table orders;
          select count(*) into total from work;
          drop table work;
          return total;
        end $$;
        update orders set note = 'new'""")
    client = serve(access="schema").wire()

    client.ok("create temp table scratch as table orders")
    for sql in (
        "update scratch set note = null",
        "delete from scratch where id > 100",
        "truncate scratch",
        "drop table scratch",
        "select count_with_scratch(id) from tenants",
        "refresh materialized view concurrently notes",
        "refresh materialized view notes",
        "drop materialized view notes",
    ):
        client.ok(sql)


@pytest.mark.usefixtures("fingerprint")
@pytest.mark.parametrize("opening", ["select", "begin"])
def test_a_loop_of_small_deletes_stops_at_the_hourly_budget(db, serve, opening):
    client = serve(access="read-write").wire()
    client.ok(opening)

    errors = [client.query(f"delete from orders where id % 20 = {n}").errors for n in range(11)]
    client.ok("commit")

    assert errors[:10] == [[]] * 10
    detail = errors[10][0].detail
    assert (detail["budget"], detail["limit"], detail["observed"]) == (
        "max_rows_changed_per_hour",
        10_000,
        11_000,
    )
    assert ("retry_after_s" in detail) == (opening != "begin")
    assert db.value("select count(*) from orders") == (
        ORDER_COUNT if opening == "begin" else 10_000
    )


@pytest.mark.usefixtures("fingerprint")
def test_the_hourly_budget_holds_open_transactions_and_forgets_rollbacks(db, serve):
    proxy = serve(access="read-write", max_rows_changed_per_hour=1500, workers=2)
    first, second = proxy.wire(), proxy.wire()

    def delete_thousand(client, remainder):
        return client.query(f"delete from orders where id % 20 = {remainder}").errors

    first.ok("begin; savepoint a")
    assert not delete_thousand(first, 0)
    assert delete_thousand(second, 1)
    first.ok("rollback to a")
    assert not delete_thousand(first, 0)
    first.ok("rollback")
    first.ok("begin")
    assert not delete_thousand(first, 0)
    first.close()
    db.wait_until_gone(first.pid)

    assert not delete_thousand(second, 1)
    assert delete_thousand(proxy.wire(), 2)
    second.ok("insert into tenants values (5)")


def test_the_hourly_budget_skips_a_table_that_the_principal_created(serve):
    client = serve(access="schema", max_rows_changed_per_hour=1500).wire()
    client.ok("create table mine as select generate_series(1, 1000) n")

    for _ in range(3):
        client.ok("update mine set n = n + 1")
    client.ok("insert into mine values (0)")
    assert client.query("update mine set n = 1").error.detail["budget"] == "max_rows_changed"


@pytest.mark.usefixtures("fingerprint")
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_hourly_budget_skips_a_column_that_the_principal_created(serve, protocol):
    client = serve(access="schema", max_rows_changed_per_hour=1500).wire()
    client.ok("alter table orders add a int, add b int")

    def update(assignments):
        return send_statement(client, f"update orders set {assignments} where id <= 1000", protocol)

    for assignments in ["a = price", "a = coalesce(b, 1), b = 2", "(b, a) = (1, 2)", "price = a"]:
        assert not update(assignments).errors
    error = update("a = (b is distinct from 1)::int, price = 0").error
    assert error.detail["budget"] == "max_rows_changed_per_hour"


@pytest.mark.usefixtures("fingerprint")
def test_rows_of_failed_and_earlier_statements_are_not_counted_again(serve):
    client = serve(access="read-write", max_rows_changed_per_hour="unlimited").wire()
    thousand = "update orders set price = price + 1 where id <= 1000"
    failing = "update orders set price = 1 / (900 - id) where id <= 1000"

    client.ok(thousand)
    assert client.query(failing).error.sqlstate == "22012"
    client.ok(thousand)
    client.ok(f"begin; {thousand}; commit and chain; {thousand}; rollback and chain; savepoint a")
    assert client.query(failing).error.sqlstate == "22012"
    client.ok(f"rollback to a; {thousand}; commit")
    client.exchange(run(thousand), run("commit"), run(thousand), SYNC).succeeded()


def test_a_pooled_connection_carries_no_rows_to_its_next_session(db, mcp):
    create_tenants(db)
    client = mcp(access="read-write")

    for key in "abc":
        reply = client.call(
            "run_write", sql="update orders set price = 1 where id <= 1000", idempotency_key=key
        )
        assert reply.result["tables"] == {"public.orders": {"updated": 1000}}


def test_a_trip_in_a_pipeline_of_inserts_stops_at_its_own_statement(db, serve, fingerprint):
    db.execute("""
        create table request (id int);
        create function serve_request() returns trigger language plpgsql as $$ begin
          update orders set price = 0 where id <= new.id; return null;
        end $$;
        create trigger serve after insert on request
          for each row execute function serve_request()""")
    client = serve(access="read-write").wire()
    inserts = [run("insert into request values ($1)", str(n)) for n in (1000, 1000, 1001, 1)]

    replies = client.exchange(*inserts, SYNC)

    assert replies.summary == "1 2 C 1 2 C 1 2 E(54000) Z(I)"
    assert (db.value("select count(*) from request"), get_fingerprint(db)) == (0, fingerprint)


@pytest.mark.parametrize("protocol", ["simple", "extended"])
def test_a_routine_may_commit_by_itself_only_where_nothing_must_be_measured(
    db, serve, fingerprint, protocol
):
    client = serve(access="schema").wire()
    committing_block = "do $$ begin delete from orders where id = 1; commit; end $$"

    for sql in "call purge_in_batches()", committing_block:
        error = send_statement(client, sql, protocol).error
        assert (error.code, get_fingerprint(db)) == ("statement_denied", fingerprint)
        assert "commits or rolls back by itself" in error.message

    unrestricted = serve(access="unrestricted").wire()
    assert (
        send_statement(unrestricted, "call purge_orders()", protocol).error.code
        == "rows_changed_limit"
    )
    send_statement(unrestricted, committing_block, protocol).succeeded()
    send_statement(unrestricted, "call purge_in_batches()", protocol).succeeded()
    assert db.value("select count(*) from orders") == 0
    unlimited = serve(access="schema", max_rows_changed="unlimited", max_rows_dropped="unlimited")
    send_statement(unlimited.wire(), committing_block, protocol).succeeded()


@pytest.mark.usefixtures("fingerprint")
@pytest.mark.parametrize(
    ("sql", "count"),
    [("update orders set note = null", "updated"), ("delete from only public.orders o", "deleted")],
)
def test_a_write_without_where_is_refused_before_it_writes(db, serve, sql, count):
    client = serve(access="read-write").wire()
    size = "select pg_relation_size('orders'), count(*) from orders where xmax::text <> '0'"
    before = db.rows(size)

    for protocol in PROTOCOLS:
        error = send_statement(client, sql, protocol).error
        assert error.detail["tables"] == {"public.orders": {count: ORDER_COUNT}}
        assert "has no WHERE clause" in error.message
    assert db.rows(size) == before
    assert client.query("update orders set nothing = 1").error.sqlstate == "42703"
    assert client.query("delete from nothing").error.sqlstate == "42P01"


@pytest.mark.usefixtures("fingerprint")
def test_a_write_without_where_passes_if_row_security_leaves_it_few_rows(db, serve):
    db.execute("""
        alter table orders enable row level security, force row level security;
        create policy reading on orders for select using (true);
        create policy deleting on orders for delete using (id <= 10)""")

    assert serve(access="read-write").wire().ok("delete from orders").tags == ["DELETE 10"]


@pytest.mark.usefixtures("fingerprint")
def test_a_foreign_table_is_counted_by_the_tag_or_refused(db, serve):
    server = f"host '{db.cluster.folder}', port '{db.cluster.port}', dbname '{db.database}'"
    db.cleanup.callback(db.cluster.admin.execute, "drop extension if exists postgres_fdw cascade")
    db.execute(
        f"""create extension postgres_fdw;
            create server itself foreign data wrapper postgres_fdw options ({server});
            create user mapping for current_user server itself options (user 'admin');
            create foreign table remote (id int) server itself options (table_name 'orders')""",
        SUPERUSER,
    )
    client = serve(access="read-write").as_role(SUPERUSER).wire()

    error = client.query("delete from remote where id > 0").error
    assert error.detail["tables"] == {"public.remote": {"deleted": ORDER_COUNT}}
    assert client.query("with d as (delete from remote) select").error.code == "statement_denied"
    db.execute(
        """create table log (id int);
           create function log_delete() returns trigger language plpgsql
             as $$ begin insert into log values (old.id); return null; end $$;
           create trigger log after delete on remote for each row execute function log_delete()""",
        SUPERUSER,
    )
    error = client.query("delete from remote where id <= 1001").error
    assert error.detail["tables"]["public.remote"] == {"deleted": 1001}
    owner = serve(access="schema").as_role(SUPERUSER).wire()
    assert owner.query("truncate remote").error.code == "rows_dropped_limit"
    client.ok("delete from remote where id = 1")
    assert db.value("select count(*) from orders") == ORDER_COUNT - 1


@pytest.mark.usefixtures("fingerprint")
def test_the_session_cannot_disable_the_effect_query(serve):
    client = serve(access="schema").wire()
    replacement = 'prepare "pgtether effects" as select where false'

    for sql in (
        "deallocate all",
        "discard all",
        "do 'begin execute ''deallocate all''; end'",
        f"deallocate all; {replacement}",
    ):
        client.ok("delete from orders where id = 1")
        client.ok(sql)
        assert client.query("select archive_all()").error.code == "rows_changed_limit", sql
    assert client.ok("select name from pg_prepared_statements").rows == []


def test_the_check_reads_no_more_of_the_catalog_among_5000_tables(db, serve):
    db.execute("create table item as select 1 as id")
    for start in range(0, 5000, 1000):
        db.execute("".join(f"create table t{n} ();" for n in range(start, start + 1000)))
        db.cleanup.callback(
            db.execute, "drop table " + ", ".join(f"t{n}" for n in range(start, start + 1000))
        )
    client = serve(access="read-write").wire()
    catalog_rows = """
        select seq_tup_read + idx_tup_fetch from pg_stat_xact_sys_tables where relid = 1259"""

    client.ok("update item set id = 2 where id = 1")
    client.ok("begin")
    before = int(client.value(catalog_rows))
    for _ in range(5):
        client.ok("update item set id = id + 1 where id > 0")

    assert 0 < int(client.value(catalog_rows)) - before < 500


def test_a_read_only_session_sends_no_effect_query(db, serve):
    client = serve().wire()
    client.ok("begin")
    client.ok("select count(*) from generate_series(1, 3) n, abs(n)")

    last_query = db.value(f"select query from pg_stat_activity where pid = {client.pid}")

    assert last_query.startswith("select count(*)")
