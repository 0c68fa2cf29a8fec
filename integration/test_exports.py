"""export_query to a folder: what arrives, where it may go, and what a failure leaves."""

import hashlib
import json
from pathlib import Path
from typing import Any

import pytest

from harness.audit import pick, records
from harness.barrier import Barrier
from harness.cluster import Database
from harness.mcp import Envelope, Mcp, StdioClient
from harness.proxy import Setting, as_yaml, assert_memory_below, peak_memory
from harness.waiting import wait_until

pytestmark = pytest.mark.one_server

# Megabytes of rows, and then a wait at the Barrier.
HELD = """
select repeat('x', 1000) as filler from generate_series(1, 3000)
union all select pg_advisory_xact_lock_shared(1)::text
"""


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def exporter(mcp: Mcp, folder: Path, **settings: Setting) -> StdioClient:
    links = {"reports": folder.as_uri(), "private": folder.parent.as_uri()}
    policies = {"default": {"exports": ["reports"], "lock_timeout": "1min"}}
    return mcp(config=as_yaml(exports=links, policies=policies), **settings)


def export(client: StdioClient, sql: str, **arguments: Any) -> Envelope:
    return client.call("export_query", sql=sql, **arguments)


def start_held(client: StdioClient, barrier: Barrier, path: str) -> str:
    waiting = barrier.held()
    started = export(client, HELD, path=path, **{"async": True}).result
    assert started["state"] == "running"
    wait_until(lambda: barrier.held() > waiting, "the export waits")
    return str(started["continuation"])


def files_in(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_the_tool_is_listed_only_where_the_policy_names_a_link(mcp: Mcp, folder: Path) -> None:
    without = mcp(config=as_yaml(exports={"reports": folder.as_uri()}))
    assert "export_query" not in without.tools()

    link = exporter(mcp, folder).tools()["export_query"]["inputSchema"]["properties"]["link"]
    assert "reports" in link["description"]
    assert "private" not in link["description"]


def test_a_result_beyond_the_budgets_of_a_read_arrives_whole(mcp: Mcp, folder: Path) -> None:
    client = exporter(mcp, folder, max_rows=10, max_bytes="1kB")
    sql = "select n, repeat('x', 100) as filler from generate_series(1, $1::int) n"

    result = export(client, sql, params=[30_000], link="reports", path="day=1/n.jsonl").result

    content = (folder / "day=1/n.jsonl").read_bytes()
    assert [json.loads(line)["n"] for line in content.splitlines()] == list(range(1, 30_001))
    assert result == {
        "state": "done",
        "is_complete": True,
        "destination": f"{folder.as_uri()}/day=1/n.jsonl",
        "format": "json",
        "total_rows": 30_000,
        "bytes": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
        "columns": [{"name": "n", "type": "integer"}, {"name": "filler", "type": "text"}],
    }
    assert files_in(folder) == ["day=1/n.jsonl"]
    assert (folder / "day=1/n.jsonl").stat().st_mode & 0o007 == 0


def test_json_lines_hold_exact_values(mcp: Mcp, folder: Path) -> None:
    text = 'é€😀 "quoted" \\ \n\t\x01\x1f end'
    sql = """select true as yes, null::int as nothing, 9007199254740993 as big, 0.1::float8 as f,
             'NaN'::float8 as nan, 1.10 as n, date '2030-01-31' as day, $1::text as "a ""b""\""""

    reply = export(exporter(mcp, folder), sql, params=[text])

    (line,) = (folder / f"{reply['evidence']['operation_id']}.jsonl").read_bytes().splitlines()
    assert json.loads(line) == {
        "yes": True,
        "nothing": None,
        "big": "9007199254740993",
        "f": 0.1,
        "nan": "NaN",
        "n": "1.10",
        "day": "2030-01-31",
        'a "b"': text,
    }


def test_a_path_cannot_leave_its_link(mcp: Mcp, folder: Path, tmp_path: Path) -> None:
    outside = tmp_path / "outside"
    outside.mkdir()
    (folder / "door").symlink_to(outside)
    (folder / "dangling").symlink_to(outside / "new")
    client = exporter(mcp, folder)

    paths = ["../outside/a", f"{outside}/a", "a/../../outside/a", "door/a", "a//b", "a/", "."]
    for path in [*paths, ".hidden", "a\\b", "%2e%2e/a", "a\nb", "a" * 201, "a/" * 256 + "a"]:
        assert export(client, "select 1", path=path).code == "invalid_argument", path
    assert export(client, "select 1", path="dangling").code == "destination_exists"
    assert export(client, "select 1", link="private", path="a").code == "invalid_argument"

    assert files_in(outside) == files_in(folder) == []


def test_a_files_extension_does_not_belie_its_format(mcp: Mcp, folder: Path) -> None:
    client = exporter(mcp, folder)

    assert "path ends in .csv" in export(client, "select 1", path="a.CSV").error["message"]
    assert export(client, "select 1", path="a.jsonl.zst").code == "invalid_argument"
    assert export(client, "select 1", path="b.csv", format="json")["ok"]
    assert export(client, "select 1", path="c.PARQUET")["ok"]

    assert files_in(folder) == ["b.csv", "c.PARQUET"]
    assert (folder / "c.PARQUET").read_bytes().startswith(b"PAR1")


def test_a_file_is_never_replaced(mcp: Mcp, db: Database, folder: Path) -> None:
    client = exporter(mcp, folder)
    (folder / "early").write_text("theirs")
    assert export(client, "select 1", path="early").code == "destination_exists"

    barrier = Barrier(db)
    continuation = start_held(client, barrier, "late")
    (folder / "late").write_text("theirs")
    barrier.lift()

    assert client.call("get_results", continuation=continuation).code == "destination_exists"
    assert [(folder / name).read_text() for name in files_in(folder)] == ["theirs", "theirs"]


def test_a_failed_export_leaves_nothing(mcp: Mcp, db: Database, folder: Path) -> None:
    db.execute("create table item as select 1 as id")
    client = exporter(
        mcp, folder, export_max_rows=3000, export_max_bytes="4MB", access="read-write"
    )
    wide_names = ", ".join(f"1 as {'c' * 60}{n}" for n in range(30))
    cases = [
        ("select generate_series(1, 3001)", "row_limit", "export_max_rows (3000)"),
        (
            "select repeat('x', 5000) from generate_series(1, 1000)",
            "byte_limit",
            "export_max_bytes",
        ),
        # Small on the wire, and large as a file.
        (f"select {wide_names} from generate_series(1, 3000)", "byte_limit", "export_max_bytes"),
        (
            "select repeat('x', 1000), 1 / (2500 - n) from generate_series(1, 2500) n",
            "data_error",
            "division by zero",
        ),
        ("select 1 as a, 2 as a", "invalid_argument", 'two columns are named "a"'),
        ("select from item", "invalid_argument", "no columns"),
        ("select 1; select 2", "single_statement_required", ""),
        ("delete from item returning id", "readonly_violation", ""),
    ]
    for sql, code, words in cases:
        error = export(client, sql, path="a").error
        assert (error["code"], files_in(folder)) == (code, []), sql
        assert words in error["message"]

    assert export(client, "select 1", format="csv").code == "invalid_argument"
    assert export(client, "select generate_series(1, 3000)", path="a").result["total_rows"] == 3000
    assert db.value("select count(*) from item") == 1


def test_a_row_past_the_limit_is_refused_unread(mcp: Mcp, folder: Path) -> None:
    client = exporter(mcp, folder)
    before = peak_memory(client.process.pid)

    reply = export(client, "select repeat(repeat('x', 1024), 65 * 1024)")

    assert (reply.code, files_in(folder)) == ("row_too_wide", [])
    assert "64MB" in reply.error["message"]
    assert_memory_below(peak_memory(client.process.pid) - before, 32 * 2**20)
    assert client.sql("select 1").rows == [[1]]


def test_export_timeout_takes_the_place_of_statement_timeout(mcp: Mcp, folder: Path) -> None:
    patient = exporter(mcp, folder, statement_timeout="100ms")
    assert export(patient, "select pg_sleep(0.3)", path="slow").result["total_rows"] == 1

    error = export(exporter(mcp, folder, export_timeout="300ms"), "select pg_sleep(60)").error

    assert error["code"] == "statement_timeout"
    assert pick(error, "phase", "usable_result") == ("executing", False)
    assert "export_timeout (300ms)" in error["message"]
    wait_until(lambda: files_in(folder) == ["slow"], "the unfinished file is gone")


def test_an_export_counts_against_quotas(mcp: Mcp, folder: Path) -> None:
    client = exporter(mcp, folder, quotas="[{per: 1h, rows: 100}]")

    assert export(client, "select generate_series(1, 101)").code == "quota_exceeded"
    assert files_in(folder) == []


def test_the_audit_trail_tells_where_the_rows_went(mcp: Mcp, folder: Path, tmp_path: Path) -> None:
    trail = tmp_path / "audit.jsonl"
    client = exporter(mcp, folder, audit=trail)

    export(client, "select 'hush' from generate_series(1, 3)", path="a", **{"async": True})
    (made,) = records(trail, 1, event="operation")
    export(client, "select 1", path="a")
    _, refused = records(trail, 2, event="operation")

    content = (folder / "a").read_bytes()
    assert pick(made, "destination", "rows", "bytes", "sha256") == (
        f"{folder.as_uri()}/a",
        3,
        len(content),
        hashlib.sha256(content).hexdigest(),
    )
    assert pick(refused, "code", "destination") == ("destination_exists", None)
    assert "hush" not in trail.read_text()


def test_a_missing_folder_is_named(mcp: Mcp, folder: Path) -> None:
    error = export(exporter(mcp, folder / "missing"), "select 1").error

    assert error["code"] == "export_failed"
    assert "cannot open the link's folder: No such file or directory" in error["message"]


def test_an_async_export_shows_progress_and_appears_only_when_whole(
    mcp: Mcp, db: Database, folder: Path
) -> None:
    client = exporter(mcp, folder, fetch_timeout="50ms", max_concurrent=1)
    barrier = Barrier(db)
    continuation = start_held(client, barrier, "a.jsonl")

    def state() -> dict[str, Any]:
        return client.call("get_results", continuation=continuation).result

    wait_until(lambda: state()["rows_read"] > 2000, "progress shows")
    assert not (folder / "a.jsonl").exists()
    assert export(client, "select 1").code == "concurrency_limit"

    barrier.lift()
    wait_until(lambda: state()["state"] == "done", "the export ends")
    assert state()["total_rows"] == len((folder / "a.jsonl").read_bytes().splitlines()) == 3001
    late = client.call("cancel_query", continuation=continuation)
    assert late["summary"].startswith("TOO LATE") and late.result == state()


@pytest.mark.parametrize("how", ["cancel_query", "end of input", "SIGTERM"])
def test_an_abandoned_export_leaves_nothing(mcp: Mcp, db: Database, folder: Path, how: str) -> None:
    client = exporter(mcp, folder)
    barrier = Barrier(db)
    continuation = start_held(client, barrier, "a.jsonl")
    assert len(files_in(folder)) == 1

    if how == "cancel_query":
        assert client.call(how, continuation=continuation).result["state"] == "cancelled"
    elif how == "end of input":
        assert client.process.stdin
        client.process.stdin.close()
    else:
        client.process.terminate()
    if how != "cancel_query":
        assert client.process.wait() == 0

    wait_until(lambda: not files_in(folder), "the unfinished file is gone")
    wait_until(lambda: not barrier.held(), "the statement has stopped")
