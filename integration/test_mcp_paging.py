"""MCP's pages: none can be taken for the whole, and a continuation serves only its caller."""

import json

import pytest

from harness.mcp import HttpClient, http_config, serve_http
from harness.principals import ANALYST, AUDITOR, principal
from harness.waiting import wait_until

pytestmark = pytest.mark.one_server


def series(count, columns="n"):
    return f"select {columns} from generate_series(1, {count}) n"


def test_a_total_asked_of_a_partial_result(mcp):
    client = mcp(max_rows=250)

    page = client.sql(series(1000))

    assert page["summary"].startswith("PARTIAL: rows 1-100 of more than 250. Do not report totals")
    expected = {"is_complete": False, "total_rows": None, "truncation_reason": "page_rows"}
    assert page.result.items() >= expected.items()
    assert (list(page)[:2], list(page.result)[-1]) == (["ok", "summary"], "rows")
    assert page["evidence"]["budgets"]["rows"] == 250
    assert page["evidence"]["snapshot"]
    assert client.sql(series(1000, "sum(n)")).rows == [[500500]]


def test_only_the_last_page_is_complete(mcp):
    client = mcp()

    pages = list(client.pages(client.sql(series(250))))

    assert [page.result["is_complete"] for page in pages] == [False, False, True]
    assert [row for page in pages for row in page.rows] == [[n] for n in range(1, 251)]
    assert pages[-1]["summary"].startswith("last page: rows 201-250 of 250")
    assert [page["evidence"]["page"] for page in pages] == [1, 2, 3]
    assert client.fetch(pages[0]) == pages[1]


def test_a_result_that_just_fits_is_whole_and_brief(mcp):
    page = mcp(max_rows=100).sql(series(100))

    assert (page.result["is_complete"], page.result["continuation"]) == (True, None)
    assert list(page["evidence"]) == ["operation_id", "trace_id", "elapsed_ms"]
    assert "policy_version" in mcp(evidence="full").sql("select 1")["evidence"]


@pytest.mark.parametrize(
    ("settings", "columns", "reason"),
    [
        ({"max_rows": 150}, "n", "row_limit"),
        ({"max_rows": 150}, "n, repeat('w', 3000)", "row_limit"),
        ({"max_bytes": "50kB"}, "n, repeat('t', 500)", "byte_limit"),
        ({"max_bytes": "50kB"}, "n, jsonb_build_object('q', repeat('\"', 200))", "byte_limit"),
        ({"max_pages": 3}, "n", "page_limit"),
        ({"max_spool": "40kB"}, "n, repeat('s', 500)", "byte_limit"),
        ({"total_spool": "40kB"}, "n, repeat('s', 500)", "byte_limit"),
        ({"quotas": "[{per: 1000d, rows: 150}]"}, "n", "quota_exceeded"),
    ],
    ids=["narrow", "wide", "text", "json", "pages", "own spool", "all spools", "quota"],
)
def test_no_page_of_a_result_that_was_cut_is_complete(mcp, settings, columns, reason):
    client = mcp(**settings)

    pages = list(client.pages(client.sql(series(5000, columns))))

    numbers = [row[0] for page in pages for row in page.rows]
    assert numbers == list(range(1, len(numbers) + 1))
    assert len(numbers) == 150 if reason == "row_limit" else 0 < len(numbers) <= 300
    assert pages[-1].result["truncation_reason"] == reason
    for page in pages:
        assert page["summary"].startswith("PARTIAL")
        assert (page.result["is_complete"], page.result["total_rows"]) == (False, None)
        assert reason in page.warning_codes
        size = len(json.dumps(page.rows, separators=(",", ":")))
        assert size == page.result["bytes_returned"] <= 16 * 1024


def test_no_spelling_of_a_limit_gets_past_the_cap_or_breaks(mcp):
    client = mcp(max_rows=50)

    for clause in ["limit 10 * 500", "limit all", "fetch first 51 rows only", "-- limit 1"]:
        result = client.sql(f"{series(9000)} {clause}").result
        assert (result["rows_returned"], result["truncation_reason"]) == (50, "row_limit")
    for clause in ["limit (select 2)", "fetch first 2 rows only", "limit 2;"]:
        assert client.sql(f"{series(9000)} {clause}").rows == [[1], [2]]


def test_a_page_stops_before_the_row_that_would_cross_it(mcp):
    client = mcp()

    assert client.sql(series(9), page_bytes=len("[[1],[2],[3]]")).rows == [[1], [2], [3]]
    page = client.sql(series(9), page_bytes=len("[[1],[2],[3]]") - 1)
    assert (page.rows, page.result["truncation_reason"]) == ([[1], [2]], "page_bytes")


def test_a_row_too_wide_is_an_error_that_names_the_column(mcp):
    client = mcp()

    for value in [
        "repeat('x', 20000)",
        "(select json_agg(n) from generate_series(1, 100000) n)",
        "to_jsonb(repeat('x', 20000000))",
    ]:
        reply = client.sql(f"select 1 as id, {value} as body")
        assert (reply.code, reply["result"]) == ("row_too_wide", None)
        assert "matching rows exist" in reply.error["message"]
        assert [column["name"] for column in reply.error["wide_columns"]] == ["body"]
        assert "left(" in reply.error["hint"]
        assert len(json.dumps(reply)) < 2000
    assert client.sql("select repeat('x', 20000)", page_bytes=30000).result["is_complete"]


def test_a_later_row_that_is_too_wide(mcp):
    client = mcp(max_bytes="100kB")
    sql = "select n, repeat('x', case n when 2 then {} else 1 end) from generate_series(1, 3) n"

    first, second = client.pages(client.sql(sql.format(20_000)))
    assert (first.rows, first.result["total_rows"]) == ([[1, "x"]], None)
    assert second.code == "row_too_wide"
    assert "row 2 " in second.error["message"]

    page = client.sql(sql.format(200_000))
    assert (page.rows, page.result["is_complete"]) == ([[1, "x"]], False)
    assert page.warning_codes == ["byte_limit", "row_too_wide"]


def test_requests_above_a_ceiling_are_lowered_with_a_warning(mcp):
    page = mcp().sql(series(5000), page_rows=4000, page_bytes=10**9)
    assert (len(page.rows), page.warning_codes) == (1000, ["limit_lowered"] * 2)

    page = mcp(max_page_bytes="64MB").sql(series(5, "repeat('x', 1000000)"), page_bytes=2**26)
    assert len(page.rows) == 4
    assert "max_page_bytes was lowered" in page["warnings"][0]["message"]


def test_require_complete_gives_all_rows_or_none(mcp):
    client = mcp(max_rows=200)

    for arguments, reason in [({}, "page_rows"), ({"page_rows": 500}, "row_limit")]:
        reply = client.sql(series(300), require_complete=True, **arguments)
        assert (reply.code, reply["result"]) == ("incomplete_result", None)
        assert reply.error["truncation_reason"] == reason
    assert len(client.sql(series(100), require_complete=True).rows) == 100


def test_paging_during_changes_holds_nothing_and_shows_one_snapshot(db, mcp):
    db.execute("create table item as select n as id, 0 as edits from generate_series(1, 30) n")
    client = mcp()
    rows = []

    for page in client.pages(client.sql("select * from item order by id", page_rows=10)):
        rows += page.rows
        db.execute(
            "set local lock_timeout = '10s'; lock item; insert into item values (0, 0); "
            "update item set edits = edits + 1; delete from item where id % 7 = 1"
        )

    assert rows == [[n, 0] for n in range(1, 31)]


def test_newer_results_push_out_older_ones_also_of_one_page(mcp):
    client = mcp(max_spool="25kB")
    started = []
    for _ in range(3):
        started.append(client.sql("select repeat('x', 10000)", **{"async": True}))
        assert client.fetch(started[-1])["ok"]

    assert [client.fetch(each)["ok"] for each in started] == [False, True, True]
    assert client.fetch(started[0]).code == "continuation_expired"


def test_a_continuation_expires(mcp):
    client = mcp(continuation_ttl="1ms")

    for page in client.sql(series(101)), client.sql("select 1", **{"async": True}):
        wait_until(lambda page=page: not client.fetch(page)["ok"], "it has expired")
        assert client.fetch(page).code == "continuation_expired"


def test_a_continuation_serves_no_other_caller_and_cannot_be_altered(db, serve):
    tenants = principal(ANALYST, tenant="acme") | principal(AUDITOR, tenant="globex")
    proxy = serve_http(serve, db, principals=tenants)
    owner, other = HttpClient(proxy, ANALYST.password), HttpClient(proxy, AUDITOR.password)
    page = owner.sql(series(300))
    name, _, seal = page.continuation.split(".")

    refusals = [other.fetch(page), other.call("cancel_query", continuation=page.continuation)]
    for altered in [f"{name}.2.{seal}", f"{name}.01.{seal}", f"{name}.1.", "", "..", "é"]:
        refusals.append(owner.call("get_results", continuation=altered))

    assert refusals[0].code == "continuation_invalid"
    for refusal in refusals:
        assert refusal["errors"] == refusals[0]["errors"]
        assert name not in json.dumps(refusal)
    assert owner.fetch(page).rows[0] == [101]


@pytest.mark.parametrize("change", ["policy", "tenant", "environment", "database"])
def test_a_continuation_outlives_a_reload_but_not_a_change(db, serve, change):
    keys = {"principals": principal(ANALYST, tenant="acme"), "profiles": {"main": db.url}}
    changed = {
        "policy": {"policies": {"default": {"max_rows": 9999}}},
        "tenant": {"principals": principal(ANALYST, tenant="globex")},
        "environment": {"environment": "production"},
        "database": {"profiles": {"main": db.in_database("postgres").url}},
    }[change]
    proxy = serve_http(serve, db, **keys)
    client = HttpClient(proxy, ANALYST.password)
    page = client.sql(series(101))

    proxy.reload()
    assert client.fetch(page).rows == [[101]]
    proxy.reload(http_config(db, **keys | changed))
    assert client.fetch(page).code == "continuation_invalid"
