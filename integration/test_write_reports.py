"""Dry runs, receipts, audit records and metrics give the effect on each table that committed."""

import json
import sqlite3
from contextlib import closing

import pytest

from harness.audit import WATCHED, Operator, pick, records
from harness.mcp import HttpClient
from harness.messages import SYNC, run
from harness.principals import AGENT, principal
from harness.proxy import as_yaml
from harness.tenants import ORDER_COUNT, create_tenants, get_fingerprint

DELETE_USER = "delete from users where id = {}"
USER_EFFECT = {"public.orders": {"deleted": 100}, "public.users": {"deleted": 1}}


@pytest.fixture(autouse=True)
def fingerprint(db):
    return create_tenants(db)


def make_config(db):
    return as_yaml(upstream=db.url, principals=principal(AGENT))


def get_changed_column(report):
    """The CHANGED column of the first principal in the output of `pgtether audit`."""
    lines = report.splitlines()
    heading = next(index for index, line in enumerate(lines) if line.startswith("PRINCIPAL"))
    start = lines[heading].index("CHANGED")
    return int(lines[heading + 1][start:].split()[0])


def test_a_dry_run_and_a_receipt_give_the_effect_on_each_table(db, mcp, fingerprint):
    db.execute("""
        create table deferring (id int);
        create function clear_note() returns trigger language plpgsql
          as $$ begin update orders set note = null where id = 2; return null; end $$;
        create constraint trigger late after insert on deferring initially deferred
          for each row execute function clear_note()""")
    client = mcp(access="schema", max_rows_dropped=500)
    sql = f"{DELETE_USER.format(1)}; insert into deferring values (1); truncate products"
    tables = {
        "public.products": {"dropped": 500},
        "public.orders": {"updated": 1, "deleted": 100},
        "public.users": {"deleted": 1},
        "public.deferring": {"inserted": 1},
    }

    dry_run = client.call("run_write", sql=sql, dry_run=True)
    assert dry_run["summary"].startswith(
        "DRY RUN, rolled back: it would change 103 rows and drop 500 rows."
    )
    assert (dry_run.result["tables"], get_fingerprint(db)) == (tables, fingerprint)

    result = client.call("run_write", sql=sql, idempotency_key="k").result
    assert pick(result["receipt"], "rows_changed", "rows_dropped", "tables") == (103, 500, tables)
    assert [pick(each, "rows_changed", "rows_dropped") for each in result["statements"]] == [
        (101, None),
        (1, None),
        (0, 500),
    ]
    assert client.call("run_write", sql=sql, idempotency_key="k").result["tables"] == tables


def test_run_write_is_stopped_by_the_same_budgets(db, mcp, fingerprint):
    client = mcp(access="schema")

    for sql, code, rows in (
        ("delete from tenants where id in (1, 2)", "rows_changed_limit", {"deleted": 10_000}),
        ("update orders set note = null", "rows_changed_limit", {"updated": ORDER_COUNT}),
        ("drop schema public cascade", "rows_dropped_limit", {"dropped": ORDER_COUNT}),
        ("do 'begin truncate orders; end'", "rows_dropped_limit", {"dropped": ORDER_COUNT}),
    ):
        for dry_run in True, False:
            error = client.call("run_write", sql=sql, idempotency_key="k", dry_run=dry_run).error
            assert (error["code"], error["tables"]["public.orders"]) == (code, rows), sql
    assert get_fingerprint(db) == fingerprint


def test_run_write_reads_its_text_as_the_server_does(db, mcp):
    db.execute(
        "create table t (n int, s text); alter role app set standard_conforming_strings = off"
    )
    client = mcp(access="read-write")

    reply = client.call(
        "run_write",
        sql=r"select $1::int; insert into t values ($2, 'it\'s $2; only')",
        params=[1, 2],
        idempotency_key="k",
    )
    assert (reply["ok"], db.rows("table t")) == (True, [(2, "it's $2; only")])

    changing = r"set standard_conforming_strings = on; insert into t values (3, 'a\\b')"
    assert client.call("run_write", sql=changing, dry_run=True).code == "statement_denied"


@pytest.mark.one_server
def test_a_receipt_from_before_per_table_effects_is_replayed(mcp, tmp_path):
    client = mcp(access="read-write", state=tmp_path / "state.db")
    call = {"sql": DELETE_USER.format(1), "idempotency_key": "k"}
    assert client.call("run_write", **call)["ok"]
    with closing(sqlite3.connect(tmp_path / "state.db", isolation_level=None)) as file:
        file.execute("""
            update receipts set record = json_set(
              json_remove(record, '$.receipt.tables', '$.receipt.rows_dropped'),
              '$.receipt.statements[0].rows_changed', null)""")

    replay = client.call("run_write", **call)

    assert pick(replay.result, "replayed", "rows_changed", "tables") == (True, 101, None)
    assert "changed 101 rows (and 1 statement whose effect is not counted" in replay["summary"]


def test_only_committed_rows_count_as_changed(db, serve, pgtether):
    proxy = serve(access="schema", max_rows_dropped=500, config=make_config(db), **WATCHED)
    client = proxy.as_role(AGENT).wire()
    trail = proxy.folder / "audit.jsonl"

    client.ok(DELETE_USER.format(1))
    client.ok(f"begin; {DELETE_USER.format(2)}; rollback")
    client.ok(f"begin; {DELETE_USER.format(2)}; savepoint a; {DELETE_USER.format(3)}")
    client.ok("rollback to a; commit")
    assert client.exchange(run(DELETE_USER.format(3)), run("select 1 / 0"), SYNC).errors
    assert client.query("delete from tenants where id = 1").errors
    assert HttpClient(proxy, AGENT.password).call(
        "run_write", sql=DELETE_USER.format(3), dry_run=True
    )["ok"]
    client.ok("truncate products")
    client.ok(f"begin; {DELETE_USER.format(3)}")
    client.close()

    transactions = records(trail, 6, event="transaction")
    assert [(each["outcome"], "savepoint" in each) for each in transactions] == [
        ("rolled_back", False),
        ("rolled_back", True),
        ("committed", False),
        *[("rolled_back", False)] * 3,
    ]
    assert all(each["tables"] == USER_EFFECT for each in transactions)
    first = records(trail, event="statement")[0]
    assert pick(first, "rows_changed", "tables", "committed") == (101, USER_EFFECT, True)
    (trip,) = records(trail, outcome="tripped")
    assert (trip["budget"], trip["tables"]["public.tenants"]) == (
        "max_rows_changed",
        {"deleted": 1},
    )
    assert get_changed_column(pgtether("audit", trail).stdout) == 202

    metrics = Operator(proxy).metrics()
    assert metrics['pgtether_changed_rows_total{principal="agent"}'] == 202
    assert metrics['pgtether_dropped_rows_total{principal="agent"}'] == 500
    prefix = 'pgtether_table_rows_total{principal="agent",table='
    by_table = {name.removeprefix(prefix): rows for name, rows in metrics.items() if prefix in name}
    assert by_table == {
        '"public.orders",operation="deleted"}': 200,
        '"public.users",operation="deleted"}': 2,
        '"public.products",operation="dropped"}': 500,
    }


@pytest.mark.one_server
def test_an_audit_file_without_transaction_records_keeps_its_totals(pgtether, tmp_path):
    record = {
        "v": 1,
        "time": "2027-01-01T00:00:00.000000Z",
        "event": "statement",
        "principal": "agent",
        "session": "0" * 16,
        "digest": "d",
        "outcome": "ok",
        "rows_changed": 7,
    }
    (tmp_path / "old.jsonl").write_text(json.dumps(record) + "\n")

    assert get_changed_column(pgtether("audit", "old.jsonl").stdout) == 7


def test_observe_mode_says_what_would_have_been_rolled_back(db, serve):
    proxy = serve(access="schema", mode="observe")
    client = proxy.wire()

    client.ok("delete from tenants where id = 1")
    client.ok("delete from orders")
    client.ok("drop table products")
    client.ok("call purge_in_batches()")

    lines = proxy.log_lines("would trip")
    assert [line.split("): ")[1].split(", over")[0] for line in lines] == [
        "statement deleted 5051 rows (orders 5000 by cascade, users 50 by cascade, tenants 1)",
        "statement deleted 15000 rows (orders 15000)",
        "statement dropped 500 rows (products 500)",
    ]
    assert all("would have been rolled back" in line for line in lines)
    assert db.rows("select count(*), to_regclass('products') from orders") == [(0, None)]


@pytest.mark.one_server
def test_a_trip_that_a_tool_raises_itself_is_recorded(db, serve):
    proxy = serve(access="read-write", config=make_config(db), page_bytes="1kB", **WATCHED)
    client = HttpClient(proxy, AGENT.password)
    six_hundred = "delete from orders where id between {} and {}"

    codes = [
        client.call("run_write", sql="commit", dry_run=True).code,
        client.call(
            "run_write",
            sql=f"{six_hundred.format(1, 600)}; {six_hundred.format(601, 1200)}",
            dry_run=True,
        ).code,
        client.call("run_sql", sql="delete from orders").code,
        client.call("run_sql", sql="select repeat('x', 2000)").code,
    ]

    assert codes == ["statement_denied", "rows_changed_limit", "readonly_violation", "row_too_wide"]
    operator = Operator(proxy)
    metrics = operator.metrics()
    for code in codes:
        assert (
            metrics[f'pgtether_trips_total{{principal="agent",code="{code}",mode="enforce"}}'] == 1
        )
        assert len(proxy.log_lines(f"trip {code}")) == 1
    assert [trip["code"] for trip in operator.status()["trips"]] == codes[::-1]
