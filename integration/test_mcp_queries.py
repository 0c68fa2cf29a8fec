"""run_sql and explain_query: values, isolation between calls, and errors that can be acted on."""

import json
import re
from pathlib import Path

import pytest

from harness.cluster import OWNER, SUPERUSER
from harness.mcp import envelope_in, sleeping_backend
from harness.target import Role
from harness.waiting import free_port, wait_until

VALUES = {
    "9007199254740991::int8": 9007199254740991,
    "9007199254740993::int8": "9007199254740993",
    "0.1::float8 + 0.2": 0.30000000000000004,
    "'NaN'::float8": "NaN",
    "'-Infinity'::float4": "-Infinity",
    "1.10::numeric": "1.10",
    "'{\"n\": 9007199254740993}'::jsonb": '{"n": 9007199254740993}',
    "'{0.12345678901234567890}'::numeric[]": "{0.12345678901234567890}",
    "'\\x00ff'::bytea": "\\x00ff",
    "timestamp '2024-02-03 04:05:06.789012'": "2024-02-03 04:05:06.789012",
    "E'\"é\\n\\\\😀\\x01'": '"é\n\\😀\x01',
    "false": False,
    "null::int": None,
}


def test_values_are_exact_whatever_the_role_has_set(db, mcp):
    db.execute("alter role app set datestyle = German; alter role app set extra_float_digits = -5")

    page = mcp().sql("select " + ", ".join(f"{value} as same" for value in VALUES))

    assert page.rows == [list(VALUES.values())]
    assert [column["name"] for column in page.result["columns"]] == ["same"] * len(VALUES)
    assert page.result["columns"][7]["type"] == "numeric[]"


def test_an_empty_result_has_its_columns(db, mcp):
    db.execute("create type mood as enum ('glad')")

    result = mcp().sql("select 1 as id, 'glad'::mood where false").result

    assert (result["rows"], result["is_complete"], result["total_rows"]) == ([], True, 0)
    assert result["columns"] == [
        {"name": "id", "type": "integer"},
        {"name": "mood", "type": "mood"},
    ]
    assert mcp().sql("select where false")["summary"] == "0 rows: the complete result."


def test_types_have_the_servers_own_names(db, mcp):
    types = "from pg_type where oid < 10000 and (typtype in ('b', 'r') or typname = 'void')"
    names = [name for (name,) in db.rows(f"select format_type(oid, null) {types}")]

    page = mcp().sql("select " + ", ".join(f"null::{name}" for name in names))

    assert [column["type"] for column in page.result["columns"]] == names


def test_parameters_are_bound_and_stay_exact(mcp):
    client = mcp()
    hostile = "'; drop table x; --\\\""

    page = client.sql(
        "select $1::text, ($2::text[])[1], $3::jsonb, $4::int, $5::bool, $6::numeric",
        params=[hostile, [hostile, None], [1, {"a": 2}], None, True, 10**30 + 1],
    )

    assert page.rows == [[hostile, hostile, '[1, {"a": 2}]', None, True, str(10**30 + 1)]]
    assert client.sql("select $1::int, $2::int", params=[1]).code == "invalid_argument"


def test_a_list_is_an_array_or_json_and_never_one_text(db, mcp):
    db.execute(
        "create type mood as enum ('glad', 'sad'); create domain doc as jsonb; "
        "create domain ids as int[]"
    )
    client = mcp()

    page = client.sql(
        "select $1::doc, 'sad'::mood = any($2), $3::ids", params=[[], ["glad", "sad"], [1, 2]]
    )

    assert page.rows == [["[]", True, "{1,2}"]]
    for sql in ["select 'glad' in ($1)", "select 'glad'::mood not in ($1)"]:
        error = client.sql(sql, params=[["glad"]]).error
        assert error["code"] == "invalid_argument"
        assert "= ANY($1)" in error["hint"]


def test_a_long_line_of_a_plan_hides_no_other(mcp):
    numbers = ", ".join(map(str, range(10_000)))
    sql = f"select * from generate_series(1, 9) n where n in ({numbers}) union all select 0"

    plan = mcp().call("explain_query", sql=sql)

    assert plan.result["is_complete"]
    assert plan.rows[-2][0].endswith("(shortened by pgtether)")
    assert "Result" in plan.rows[-1][0]


def test_what_a_reset_would_leave_does_not_reach_the_next_call_either(mcp):
    client = mcp()

    def after(sql):
        assert client.sql(sql)["ok"], sql
        return tuple(client.sql("select current_setting('app.who', true), random()").rows[0])

    for sql in [
        "select pg_catalog.setseed(0.5)",
        "set seed = 0.5",
        "select set_config('app.who', 'me', true)",
        'set "app.who" = me',
    ]:
        first, second = after(sql), after(sql)
        assert first[0] is None and first != second, sql


def test_nothing_reaches_the_next_call(db, mcp):
    db.execute(
        "create function remember(who text) returns text return set_config('app.who', who, false)"
    )
    client = mcp()
    backend = client.sql("select pg_backend_pid()").rows

    for sql in [
        "set search_path = nowhere",
        "select remember('me')",
        "prepare kept as select 1",
        "declare held cursor with hold for select 1",
        "select pg_advisory_lock(7)",
    ]:
        assert client.sql(sql)["ok"], sql

    wait_until(lambda: not db.rows("select from pg_locks where objid = 7"), "the lock is free")
    assert client.sql(
        "select current_setting('search_path'), coalesce(current_setting('app.who', true), ''), "
        "(select count(*) from pg_prepared_statements where name = 'kept'), "
        "(select count(*) from pg_cursors where name = 'held')"
    ).rows == [['"$user", public', "", 0, 0]]
    assert backend[0][0] in db.backends()


@pytest.mark.parametrize("settings", [{}, {"access": "unrestricted"}, {"mode": "observe"}], ids=str)
def test_run_sql_never_writes(db, mcp, settings):
    db.execute(
        "create table item as select 1 as id; create sequence counter; create function wipe() "
        "returns void language sql as 'delete from item'"
    )
    client = mcp(**settings)

    for sql in ["commit; delete from item", "select 1; select 2"]:
        assert client.sql(sql).code == "single_statement_required"
    for sql in [
        "delete from item",
        "with gone as (delete from item returning id) table gone",
        "explain analyze delete from item",
        "select wipe()",
        "select nextval('counter')",
        "begin",
        "commit",
        "savepoint s",
        "set transaction read write",
        "set session characteristics as transaction read write",
        "set default_transaction_read_only = off",
        'reset "transaction_read_only"',
    ]:
        assert client.sql(sql).code == "readonly_violation", sql
    assert not client.sql("select set_config('transaction_read_only', 'off', true), wipe()")["ok"]
    assert not client.sql("copy item to stdout")["ok"]
    assert db.rows("select id, is_called from item, counter") == [(1, False)]


@pytest.mark.one_server
def test_a_refused_write_names_the_way_that_is_open(db, mcp):
    db.execute(
        "create table item (id int); "
        "create function wipe() returns void language sql as 'delete from item'"
    )
    reader, writer = mcp(), mcp(access="read-write")

    for sql in ["delete from item", "select wipe()"]:
        refusal = json.dumps(writer.sql(sql).error)
        assert "run_write" in refusal
        assert "ask the user" not in refusal
        assert "run_write" not in json.dumps(reader.sql(sql))
    assert "ask the user" in writer.sql("drop table item").error["message"]


def test_errors_have_a_code_the_sqlstate_and_the_servers_words(db, mcp):
    db.execute("create table locked (id int)", SUPERUSER)
    db.execute("create domain positive as int check (value > 0)")
    client = mcp()

    for sql, expected in {
        "selct 1": ("syntax_error", "sql_syntax", "42601", 1),
        "select 'é' from from": ("syntax_error", "sql_syntax", "42601", 17),
        "table nothing": ("undefined_table", "sql_analysis", "42P01", 7),
        "select nothing": ("undefined_column", "sql_analysis", "42703", 8),
        "select lower(1)": ("invalid_sql", "sql_analysis", "42883", 8),
        "table locked": ("permission_denied", "postgres", "42501", None),
        "select 0::positive": ("constraint_violation", "sql_execution", "23514", None),
        "select 1 / (500 - generate_series(1, 600))": (
            "data_error",
            "sql_execution",
            "22012",
            None,
        ),
    }.items():
        reply = client.sql(sql)
        found = tuple(reply.error.get(key) for key in ["code", "category", "sqlstate", "position"])
        assert (found, reply.error["retryable"], reply["result"]) == (expected, False, None)
    assert "explicit type casts" in client.sql("select lower(1)").error["hint"]
    assert len(json.dumps(client.sql("select repeat('x', 1000000)::int"))) < 10_000


def test_a_wrong_name_gets_only_names_that_are_near_and_readable(db, mcp):
    db.execute("create table customer (id int, total_amount int); create table orders (id int)")
    db.execute("create table customers_private (id int)", SUPERUSER)
    client = mcp()
    customer = {"tool": "describe_schema", "arguments": {"name": "customer"}}

    for sql, suggestions, handle in [
        ("select * from customers", ["customer"], customer),
        ("select c.amount from customer c", ["customer.total_amount"], customer),
        ("select zz from customer", None, customer),
        ("select * from warehouse", None, {"tool": "describe_schema", "arguments": {}}),
    ]:
        reply = client.sql(sql)
        assert (reply.error.get("suggestions"), reply["detailHandles"]) == (suggestions, [handle])


@pytest.mark.one_server
def test_bad_arguments_are_named(mcp):
    client = mcp()

    for arguments, said in [
        ({}, "needs the argument sql"),
        ({"sql": 1}, "sql must be a string"),
        ({"sql": "select 1\0"}, "no NUL"),
        ({"sql": "; -- nothing"}, "no statement"),
        ({"sql": "select 1", "page_rows": 0}, "at least 1"),
        ({"sql": "select 1", "page_rows": -1e300}, "at least 1"),
        ({"sql": "select 1", "params": {"a": 1}}, "an array"),
        ({"sql": "select 1", "page_row": 1}, "did you mean page_rows?"),
    ]:
        error = client.call("run_sql", **arguments).error
        assert (error["code"], error["category"]) == ("invalid_argument", "validation")
        assert said in error["message"]
    assert client.sql("select $1::int", params="[4]", page_rows="5").rows == [[4]]


@pytest.mark.one_server
def test_a_database_out_of_reach_is_a_typed_error_without_the_password(db, mcp):
    wrong = Role(OWNER.name, "not-the-s3cret")

    for upstream, code, retryable in [
        (db.at("127.0.0.1", free_port()), "postgres_connection_failed", True),
        (db.as_role(wrong), "postgres_auth_failed", False),
    ]:
        client = mcp(upstream)
        reply = client.sql("select 1")
        assert (reply.code, reply.error["retryable"]) == (code, retryable)
        assert reply["detailHandles"] == [{"tool": "doctor", "arguments": {}}]
        assert client.call("doctor").code == code
        assert "s3cret" not in json.dumps([reply, client.call("doctor")]) + client.log


def test_a_statement_whose_backend_dies_is_not_run_again(db, mcp):
    client = mcp()
    call = client.start("run_sql", sql="select pg_sleep(100)")

    db.rows(f"select pg_terminate_backend({sleeping_backend(db)})")

    assert envelope_in(client.response(call)).code == "postgres_connection_failed"
    ((idle,),) = client.sql("select pg_backend_pid()").rows
    db.wait_for_backend(idle, "state = 'idle' and query ilike '%discard%'")
    db.rows(f"select pg_terminate_backend({idle})")
    db.wait_until_gone(idle)
    assert client.sql("select 1").rows == [[1]]


def test_explain_query_sets_the_cost_against_max_cost(db, mcp):
    db.execute("create table item as select generate_series(1, 20000) as id; analyze item")
    client = mcp(max_cost=100)
    costly = 'select * from item as "(cost=0.00..1.00 rows=1)" where id > $1'

    plan = client.call("explain_query", sql=costly, params=[5])

    assert "Seq Scan" in plan.rows[0][0]
    assert plan.result["total_cost"] > plan.result["max_cost"] == 100
    assert not plan.result["within_max_cost"]
    assert client.sql(costly, params=[5]).code == "cost_limit"
    assert client.call("explain_query", sql=costly, params=[5], analyze=True).code == "cost_limit"
    assert "actual" in client.call("explain_query", sql="select 1", analyze=True).rows[0][0]
    assert client.call("explain_query", sql="select nope").error["position"] == 8
    assert client.call("explain_query", sql="analyze delete from item").code == "syntax_error"
    assert client.call("explain_query", sql="delete from item")["ok"]
    assert db.value("select count(*) from item") == 20000


def test_the_docs_give_a_next_step_for_every_code():
    top = Path(__file__).parents[1]
    tables = (top / "proxy/mcp/error.cc").read_text() + (top / "rules/violation.cc").read_text()
    codes = set(re.findall(r'\{(?:Fault|Code)::k\w+,\s+"([a-z_]+)",', tables))
    rows = [line for line in (top / "docs/mcp.md").read_text().splitlines() if line[:3] == "| `"]

    assert {"row_limit", "syntax_error"} < codes
    assert codes - {code for row in rows for code in row.split("|")[1].split("`")} == set()
