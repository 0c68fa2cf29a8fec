"""Approved operations: the configuration's queries as tools, and policies with no SQL besides."""

import json
from pathlib import Path

import pytest

from harness.cluster import SUPERUSER
from harness.mcp import HttpClient, http_config, serve_http
from harness.principals import AGENT, ANALYST, AUDITOR, principal
from harness.proxy import as_yaml

EXAMPLE = Path(__file__).parents[1] / "config/examples/operations.yaml"


def operation(sql, *parameters, **keys):
    return {"description": "For a test", "sql": sql, "parameters": parameters} | keys


def rows_in(pages):
    return [row for page in pages for row in page.rows]


def test_the_top_customers_come_from_the_operation_and_not_from_a_sample(db, mcp):
    db.execute(
        "create table invoice as select 'acme' as tenant, n / 100 as customer_id, "
        "n / 100 as amount, date '2030-04-01' + n % 91 as issued_on "
        "from generate_series(0, 2999) n; "
        "insert into invoice values ('globex', 77, 9999, '2030-05-01'), "
        "('acme', 88, 9999, '2030-07-01')"
    )
    text = EXAMPLE.read_text().replace("SECRET}", "SECRET:-long-enough-s3cret}")
    text = text.replace("postgresql://assistant:${DB_PASSWORD}@localhost:5432/shop", db.url)
    client = mcp(config=text, principal="analyst")

    sample = client.sql("select customer_id, amount from invoice", page_rows=1000)

    assert (sample.result["is_complete"], max(sample.rows)) == (False, [9, 9])
    (handle,) = sample["detailHandles"]
    assert handle["arguments"] == {"year": None, "quarter": None, "top": 10}
    top = client.call(handle["tool"], year=2030, quarter=2, top=2)
    assert top.rows == [[29, 2900], [28, 2800]]
    assert (top.result["is_complete"], top.result["stable_order"]) == (True, True)
    assert [client.call("doctor")["errors"] for _ in range(2)] == [[], []]
    assert "run_sql" not in mcp(config=text, principal="acme_chat").tools()


@pytest.mark.one_server
def test_only_a_partial_read_of_the_same_tables_points_to_an_operation(db, mcp):
    db.execute("create table a as select generate_series(1, 200) n; create table b as table a")
    operations = {"of_a": operation("select count(*) from a"), "unlisted": operation("table a")}
    client = mcp(config=as_yaml(operations=operations), operations="of_*")

    for sql, arguments, expected in [
        ("table a", {}, ["of_a"]),
        ("select 1 from b, public.A x where x.n = b.n", {}, ["of_a"]),
        ("select 1 from b join (select n from only a) s using (n)", {}, ["of_a"]),
        ("table a", {"require_complete": True}, ["of_a"]),
        ("table a limit 5", {}, []),
        ("select n, n as a from b order by n, a", {}, []),
    ]:
        tools = [handle["tool"] for handle in client.sql(sql, **arguments)["detailHandles"]]
        assert [tool for tool in tools if tool != "get_results"] == expected, sql


@pytest.mark.one_server
def test_parameters_are_typed_and_bounded(mcp):
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    # Each with its keys, a value that it takes, and those that it does not.
    cases = {
        "count": ({"type": "int", "min": 1, "max": 100}, 100, [0, 101, 1.5, "1;", True, [1]]),
        "price": ({"type": "numeric", "min": 0}, "0.10", [-0.1, "nan", "inf", ""]),
        "paid": ({"type": "boolean"}, True, [1, "maybe"]),
        "day": ({"type": "date", "min": "2020-01-01"}, "2024-02-29", ["2023-02-29", "2019-12-31"]),
        "moment": ({"type": "timestamp"}, "2024-01-01T00:00:00Z", ["2024-01-01", "now"]),
        "id": ({"type": "uuid"}, uuid, [uuid[1:], uuid.replace("a", "z")]),
        "note": ({"max_length": 4}, "'é;-", ["12345", "\0"]),
        "state": ({"choices": ["open", "paid"], "default": "open"}, None, ["void"]),
    }
    parameters = [{"name": name} | keys for name, (keys, _, _) in cases.items()]
    sql = "select " + ", ".join(f"${n + 1}::text" for n in range(len(cases)))
    client = mcp(config=as_yaml(operations={"echo": operation(sql, *parameters)}))
    good = {name: value for name, (_, value, _) in cases.items()}

    assert client.call("echo", **good).rows == [
        ["100", "0.10", "true", "2024-02-29", "2024-01-01T00:00:00Z", uuid, "'é;-", "open"]
    ]
    for name, (_, _, values) in cases.items():
        for value in values:
            error = client.call("echo", **good | {name: value}).error
            assert (error["code"], error["message"].split()[0]) == ("invalid_argument", name), value
    assert "needs the argument count" in client.call("echo").error["message"]
    schema = client.tools()["echo"]["inputSchema"]
    assert schema["required"] == list(cases)[:-1]
    assert schema["properties"]["count"].items() >= {"type": "integer", "maximum": 100}.items()
    assert schema["properties"]["state"]["enum"] == ["open", "paid"]


@pytest.mark.one_server
def test_the_tenant_and_the_profile_are_not_the_callers_to_set(db, serve):
    sql = "select $1::text, current_database()"
    proxy = serve_http(
        serve,
        db,
        profiles={"shop": db.url, "spare": db.in_database("postgres").url},
        operations={"mine": operation(sql, {"name": "tenant", "from": "tenant"}, profile="spare")},
        principals=principal(ANALYST, tenant="acme")
        | principal(AUDITOR, tenant="globex", profiles=["shop"])
        | principal(AGENT),
    )
    client = HttpClient(proxy, ANALYST.password)

    assert client.call("mine").rows == [["acme", "postgres"]]
    assert client.tools()["mine"]["inputSchema"]["properties"] == {}
    for arguments in [{"tenant": "globex"}, {"profile": "shop"}]:
        assert client.call("mine", **arguments).code == "invalid_argument"
    for role in AUDITOR, AGENT:
        other = HttpClient(proxy, role.password)
        assert "mine" not in other.tools()
        assert other.request("tools/call", {"name": "mine"})["error"]["code"] == -32602


def test_without_free_sql_only_the_listed_operations_run(db, serve):
    db.execute("create table item as select 7 as id")
    operations = {"items": operation("table item"), "unlisted": operation("select 1")}
    keys = {"operations": operations, "principals": principal(AGENT)}
    proxy = serve_http(serve, db, **keys)
    wire = proxy.as_role(AGENT).connect()
    assert wire.execute("table item", prepare=True).fetchall() == [(7,)]

    policy = {"free_sql": False, "operations": ["items"], "access": "read-write"}
    proxy.reload(http_config(db, policies={"default": policy}, **keys))

    client = HttpClient(proxy, AGENT.password)
    tools = client.tools()
    assert not any("sql" in tool["inputSchema"]["properties"] for tool in tools.values())
    assert "unlisted" not in tools
    assert "error" in client.request("tools/call", {"name": "run_sql", "arguments": {"sql": "7"}})
    assert client.call("items").rows == [[7]]
    assert client.call("describe_schema").rows[0][0] == "item"
    assert client.call("doctor")["ok"]
    for connection in wire, proxy.as_role(AGENT).connect():
        for sql in [
            "table item",
            "delete from item",
            "copy item to stdout",
            "rollback; table item",
        ]:
            for prepare in [False] if ";" in sql else [False, True]:
                with pytest.raises(Exception, match="free_sql off"):
                    connection.execute(sql, prepare=prepare)
    assert db.rows("table item") == [(7,)]


@pytest.mark.parametrize("order", ["a, b", "a desc, b", "a, b desc", "a desc, b desc"])
def test_keyset_reads_every_row_once_across_ties_and_nulls(db, mcp, order):
    db.execute(
        "create table item as select nullif(a, 0) as a, nullif(b, 0) || ' ''' as b "
        "from generate_series(0, 3) a, generate_series(0, 3) b"
    )
    items = operation("table item; -- all of them", order_by=order)
    client = mcp(config=as_yaml(operations={"items": items}), max_rows=2)

    pages = list(client.pages(client.call("items")))

    assert rows_in(pages) == [list(row) for row in db.rows(f"table item order by {order}")]
    assert [page.result["is_complete"] for page in pages] == [False] * 14 + [True]
    assert pages[-1]["summary"].startswith("last page: rows 16-16 of 16")


@pytest.fixture
def items(db):
    db.execute("create table item as select generate_series(10, 300, 10) as id")
    above = {"name": "above", "type": "int", "default": 0}
    return {"items": operation("select id from item where id > $1", above, order_by="id")}


@pytest.mark.one_server
def test_keyset_goes_on_through_changes_and_gives_its_watermark(db, mcp, items):
    client = mcp(config=as_yaml(operations=items), max_rows=10, page_rows=5)
    first = client.call("items", above=50)
    second = client.fetch(first)
    db.execute("insert into item values (55), (155); delete from item where id in (60, 150, 160)")

    rest = list(client.pages(client.fetch(second)))

    expected = [*range(60, 151, 10), 155, *range(170, 301, 10)]
    assert rows_in([first, second, *rest]) == [[n] for n in expected]
    assert rest[0].warning_codes == ["new_snapshot"]
    assert rest[-1].result["total_rows"] == len(expected)
    for number, page in enumerate([first, second, *rest], 1):
        evidence = page["evidence"]
        assert page.result["stable_order"]
        assert (evidence["page"], evidence["snapshot"]) == (number, None)
        assert evidence["watermark"] == {"id": str(page.rows[-1][0])}
        assert evidence["operation_id"] == first["evidence"]["operation_id"]
    db.execute("delete from item")
    assert client.fetch(second) == rest[0]


@pytest.mark.one_server
@pytest.mark.parametrize(
    "budget", [{"max_rows": 3}, {"max_bytes": "40B"}, {"max_spool": "1B"}], ids=str
)
def test_keyset_ends_at_max_pages(mcp, items, budget):
    client = mcp(config=as_yaml(operations=items), max_pages=4, page_rows=3, **budget)

    pages = list(client.pages(client.call("items")))

    rows = rows_in(pages)
    assert rows == [[10 * n] for n in range(1, len(rows) + 1)]
    assert len(pages) == 4
    assert pages[-1].result["truncation_reason"] == "page_limit"
    assert not pages[-1].result["is_complete"]


@pytest.mark.one_server
def test_keys_that_repeat_are_an_error_also_between_two_legs(db, mcp, items):
    db.execute("insert into item values (100)")

    for max_rows in 10, 20:
        client = mcp(config=as_yaml(operations=items), max_rows=max_rows)
        *_, last = client.pages(client.call("items"))
        assert last.code == "order_not_unique"


@pytest.mark.one_server
def test_a_key_that_sorts_but_is_no_column_is_an_error(mcp):
    whole_row = operation("select 1 as id", order_by="result")

    error = mcp(config=as_yaml(operations={"numbers": whole_row})).call("numbers").error

    assert error["code"] == "order_not_unique"
    assert '"result", which is not a column' in error["message"]


@pytest.mark.one_server
def test_without_keys_an_operation_ends_at_its_budget(mcp):
    numbers = operation("select generate_series(1, 9)")

    result = mcp(config=as_yaml(operations={"numbers": numbers}), max_rows=5).call("numbers").result

    expected = {"stable_order": False, "continuation": None, "truncation_reason": "row_limit"}
    assert result.items() >= expected.items()


@pytest.mark.one_server
def test_a_continuation_is_bound_to_the_definition(db, serve, items):
    keys = {"principals": principal(AGENT), "policies": {"default": {"max_rows": 5}}}
    proxy = serve_http(serve, db, operations=items, **keys)
    client = HttpClient(proxy, AGENT.password)
    page = client.call("items")

    proxy.reload(http_config(db, operations=items | {"other": operation("select 1")}, **keys))
    assert client.fetch(page).rows[0] == [60]
    items["items"]["sql"] += " and id < 70"
    proxy.reload(http_config(db, operations=items, **keys))
    assert client.fetch(page).code == "continuation_invalid"


def test_doctor_checks_each_operation_without_running_it(db, pgtether, tmp_path, items):
    db.execute("create table locked (id int)", SUPERUSER)
    day = {"name": "day", "type": "date"}
    faults = {
        "no_table": (operation("table gone"), '"gone" does not exist'),
        "no_key": (operation("table item", order_by="code"), '"code" does not exist'),
        "no_grant": (operation("table locked"), "permission denied"),
        "wrong_type": (operation("select from item where id = $1", day), "type integer"),
    }
    operations = {name: definition for name, (definition, _) in faults.items()} | items
    operations["slow"] = operation("select pg_sleep(1000)")
    (tmp_path / "c.yaml").write_text(as_yaml(upstream=db.url, operations=operations))

    run = pgtether("doctor", "--config", "c.yaml", "--json")

    checks = json.loads(run.stdout)["result"]["checks"][-len(operations) :]
    assert run.returncode == 1
    assert [check["status"] for check in checks] == ["failed"] * len(faults) + ["ok"] * 2
    for check, (name, (_, said)) in zip(checks, faults.items(), strict=False):
        assert check["detail"].startswith(name)
        assert said in check["detail"]


ONE = {"name": "n", "type": "int"}


@pytest.mark.parametrize(
    ("name", "definition", "said"),
    [
        ("run_sql", operation("select 1"), "its own use for the name"),
        ("a b", operation("select 1"), "letters, digits and underscores"),
        ("q", {"sql": "select 1"}, "needs sql and a description"),
        ("q", operation("select 1; select 2"), "one statement"),
        ("q", operation("with d as (delete from t) select 1"), "only reads"),
        ("q", operation("commit"), "only reads"),
        ("q", operation("select $2", ONE), "uses $2, but parameters lists 1"),
        ("q", operation("select '$1'", {"name": "t", "from": "tenant"}), "does not use $1 (t)"),
        ("q", operation("select $1, $2", ONE, ONE), "two are named n"),
        ("q", operation("select $1", {"name": "profile"}), "its own use for the name"),
        ("q", operation("select $1", ONE | {"max": 5, "default": 6}), "at most 5"),
        ("q", operation("select $1", ONE | {"min": 2, "max": 1}), "is above max"),
        ("q", operation("select $1", ONE | {"max": "ten"}), "is not a whole number"),
        ("q", operation("select $1", {"name": "n", "max": 5}), "fits only the types"),
        ("q", operation("select 1", order_by="a + b"), "is not a column"),
        ("q", operation("select 1", profile="other"), "is not a profile"),
        ("r", operation("select 1"), '"q" is not an operation'),
    ],
)
def test_a_faulty_definition_is_refused_at_the_start(pgtether, tmp_path, name, definition, said):
    (tmp_path / "c.yaml").write_text(as_yaml(operations={name: definition}))

    run = pgtether("check", "--config", "c.yaml", "--operations", "q")

    assert run.returncode == 2
    assert said in run.stderr


def test_one_instant_means_the_same_in_any_zone(mcp):
    moment = {"name": "moment", "type": "timestamp"}
    client = mcp(config=as_yaml(operations={"at": operation("select $1::timestamp", moment)}))

    for spelling in ["2030-01-01T12:00:00.25Z", "2030-01-01T17:00:00.25+05:00"]:
        assert client.call("at", moment=spelling).rows == [["2030-01-01 12:00:00.25"]]
