"""export_query to a bucket, on a real MinIO."""

import hashlib
import json
import signal
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from harness.barrier import Barrier
from harness.cluster import Database
from harness.exports import ACCESS_KEY_ID, SECRET_ACCESS_KEY, Gateway, Minio, Mishap, duckdb
from harness.mcp import Mcp, StdioClient
from harness.proxy import Setting, as_yaml, assert_memory_below, peak_memory
from harness.waiting import wait_until

pytestmark = pytest.mark.one_server

MB = 1 << 20
WAIT = "select pg_advisory_xact_lock_shared(1)::text as filler"
BEGIN, PART, COMPLETE = r"POST .*\?uploads", "PUT ", r"POST .*\?uploadId"


def megabytes(count: int) -> str:
    return f"select repeat('x', 8192) as filler from generate_series(1, {count * 128})"


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    with ExitStack() as cleanup:
        yield Minio(tmp_path_factory.mktemp("minio"), cleanup)


@pytest.fixture
def bucket(minio: Minio) -> Iterator[str]:
    name = uuid.uuid4().hex
    minio.request("PUT", name)
    yield name
    minio.process.send_signal(signal.SIGCONT)


@pytest.fixture
def gateway(db: Database, minio: Minio) -> Gateway:
    return Gateway(minio, db.cleanup)


def exporter(
    mcp: Mcp,
    server: Minio | Gateway,
    bucket: str,
    keys: dict[str, str] | None = None,
    **settings: Setting,
) -> StdioClient:
    link = {
        "url": f"s3://{bucket}/lake",
        "endpoint": server.endpoint,
        "access_key_id": ACCESS_KEY_ID,
        "secret_access_key": SECRET_ACCESS_KEY,
    }
    config = as_yaml(exports={"lake": link | (keys or {})})
    return mcp(config=config, exports="lake", lock_timeout="1min", log_level="trace", **settings)


def start_held(client: StdioClient, barrier: Barrier, sql: str) -> str:
    started = client.call("export_query", sql=sql, path="a", **{"async": True})
    wait_until(barrier.held, "the export waits")
    return str(started.result["continuation"])


def test_objects_arrive_whole(mcp: Mcp, minio: Minio, bucket: str, tmp_path: Path) -> None:
    client = exporter(mcp, minio, bucket)
    for path, sql in [
        ("day=1/parts.jsonl", megabytes(17)),
        ("empty.jsonl", "select 1 where false"),
        ("n.parquet", "select generate_series(1, 1000) as n"),
    ]:
        result = client.call("export_query", sql=sql, path=path).result

        content = minio.request("GET", f"{bucket}/lake/{path}")
        assert result["destination"] == f"s3://{bucket}/lake/{path}"
        assert result["bytes"] == len(content)
        assert result["sha256"] == hashlib.sha256(content).hexdigest()

    (tmp_path / "n.parquet").write_bytes(content)
    assert duckdb(f"select sum(n)::int as total from '{tmp_path}/n.parquet'") == [{"total": 500500}]


def test_an_object_is_never_replaced(mcp: Mcp, db: Database, minio: Minio, bucket: str) -> None:
    client = exporter(mcp, minio, bucket)
    barrier = Barrier(db)
    continuation = start_held(client, barrier, WAIT)
    minio.request("PUT", f"{bucket}/lake/a")
    barrier.lift()

    assert client.call("get_results", continuation=continuation).code == "destination_exists"
    assert client.call("export_query", sql="select 1", path="a").code == "destination_exists"
    assert minio.request("GET", f"{bucket}/lake/a") == b""
    assert minio.unfinished_uploads(bucket, "lake/a") == []


def test_a_failed_or_cancelled_upload_is_aborted(
    mcp: Mcp, db: Database, minio: Minio, bucket: str
) -> None:
    client = exporter(mcp, minio, bucket, export_max_bytes="11MB")
    assert client.call("export_query", sql=megabytes(12), path="a").code == "byte_limit"
    assert minio.unfinished_uploads(bucket, "lake/a") == []

    continuation = start_held(client, Barrier(db), f"{megabytes(10)} union all {WAIT}")
    assert len(minio.unfinished_uploads(bucket, "lake/a")) == 1
    client.call("cancel_query", continuation=continuation)

    wait_until(lambda: not minio.unfinished_uploads(bucket, "lake/a"), "the upload is aborted")
    assert minio.objects(bucket) == []


def test_a_link_that_fails_midway_stops_the_statement(
    mcp: Mcp, db: Database, minio: Minio, bucket: str
) -> None:
    client = exporter(mcp, minio, bucket)
    barrier = Barrier(db)
    sql = f"{WAIT} union all {megabytes(11)} union all select pg_sleep(600)::text"
    continuation = start_held(client, barrier, sql)
    (upload,) = minio.unfinished_uploads(bucket, "lake/a")
    minio.request("DELETE", f"{bucket}/lake/a", f"?uploadId={upload}")
    barrier.lift()

    error = client.call("get_results", continuation=continuation).error

    assert error["code"] == "export_failed"
    assert "cannot upload" in error["message"]
    assert db.rows("select from pg_stat_activity where wait_event = 'PgSleep'") == []
    assert minio.objects(bucket) == []


def test_a_refusal_names_its_cause_and_no_credential(mcp: Mcp, minio: Minio, bucket: str) -> None:
    for client, cause in [
        (
            exporter(mcp, minio, bucket, {"secret_access_key": "wrong-s3cret"}),
            "HTTP 403, SignatureDoesNotMatch",
        ),
        (exporter(mcp, minio, "absent"), "HTTP 404, NoSuchBucket"),
    ]:
        reply = client.call("export_query", sql="select 1")

        assert reply.code == "export_failed"
        assert cause in reply.error["message"]
        for secret in ("s3cret", ACCESS_KEY_ID):
            assert secret not in json.dumps(reply) + client.log


def test_a_stalled_link_holds_the_server_back_in_constant_memory(
    mcp: Mcp, db: Database, minio: Minio, bucket: str
) -> None:
    client = exporter(mcp, minio, bucket, fetch_timeout="300ms")
    barrier = Barrier(db)
    continuation = start_held(client, barrier, f"{WAIT} union all {megabytes(64)}")
    before = peak_memory(client.process.pid)
    minio.process.send_signal(signal.SIGSTOP)
    barrier.lift()

    def state() -> dict[str, Any]:
        return client.call("get_results", continuation=continuation).result

    wait_until(lambda: 1000 < state()["rows_read"] == state()["rows_read"], "the rows stop")
    assert state()["rows_read"] < 16 * 128
    assert client.sql("select 1").rows == [[1]]

    minio.process.send_signal(signal.SIGCONT)
    wait_until(lambda: state()["state"] == "done", "the export ends", timeout_s=90)
    assert state()["total_rows"] == 64 * 128 + 1
    assert_memory_below(peak_memory(client.process.pid) - before, 40 * MB)


def test_export_timeout_covers_a_stalled_link(mcp: Mcp, minio: Minio, bucket: str) -> None:
    client = exporter(mcp, minio, bucket, export_timeout="200ms")
    minio.process.send_signal(signal.SIGSTOP)

    error = client.call("export_query", sql="select 1", path="a").error

    assert (error["code"], error["phase"]) == ("statement_timeout", "delivering")
    assert error["usable_result"] is False
    minio.process.send_signal(signal.SIGCONT)
    assert minio.objects(bucket) == []


def test_a_statement_that_began_late_times_out_in_its_own_phase(
    mcp: Mcp, gateway: Gateway, bucket: str
) -> None:
    gateway.mishaps += [Mishap(BEGIN, 503, "SlowDown")] * 2
    client = exporter(mcp, gateway, bucket, export_timeout="4s")

    error = client.call("export_query", sql="select pg_sleep(60)").error

    assert (error["code"], error["phase"]) == ("statement_timeout", "executing")


def test_temporary_credentials_and_a_prefix_that_needs_encoding(
    mcp: Mcp, minio: Minio, bucket: str
) -> None:
    prefix = f"{bucket}/é a+b&c%"
    keys = minio.temporary_credentials() | {"url": f"s3://{prefix}"}
    client = exporter(mcp, minio, bucket, keys)

    assert client.call("export_query", sql="select 1 as n", path="a")["ok"]

    assert minio.request("GET", f"{prefix}/a") == b'{"n":1}\n'
    assert keys["session_token"] not in client.log


def test_faults_that_pass_are_outlasted(
    mcp: Mcp, minio: Minio, gateway: Gateway, bucket: str
) -> None:
    gateway.mishaps += [
        Mishap(BEGIN, 503, "SlowDown"),
        Mishap(PART, 400, "RequestTimeout"),
        Mishap(PART, 429),
        Mishap(COMPLETE, 200, "InternalError"),
        Mishap(COMPLETE, 200),
    ]

    assert exporter(mcp, gateway, bucket).call("export_query", sql="select 1 as n", path="a")["ok"]

    assert (gateway.mishaps, minio.request("GET", f"{bucket}/lake/a")) == ([], b'{"n":1}\n')


def test_a_completion_is_reported_for_no_more_than_is_known(
    mcp: Mcp, minio: Minio, gateway: Gateway, bucket: str
) -> None:
    client = exporter(mcp, gateway, bucket)
    lost_answer = Mishap(COMPLETE, 200, "InternalError", takes_effect=True)
    busy = Mishap("DELETE ", 503, "SlowDown")

    for path, mishaps, hint in [
        ("cut-short", [Mishap(COMPLETE, 200)] * 3, "whole or absent"),
        ("made", [lost_answer, Mishap(COMPLETE, 412, "PreconditionFailed")], "whole or absent"),
        ("raced", [Mishap(COMPLETE, 409, "ConditionalRequestConflict"), busy], "No file was made"),
    ]:
        gateway.mishaps += mishaps
        error = client.call("export_query", sql="select 1", path=path).error

        assert (error["code"], error["retryable"], gateway.mishaps) == ("export_failed", True, [])
        assert hint in error["hint"]
        assert minio.unfinished_uploads(bucket, f"lake/{path}") == []
    assert minio.objects(bucket) == ["lake/made"]


def test_a_cancelled_upload_is_aborted_also_on_a_busy_server(
    mcp: Mcp, db: Database, minio: Minio, gateway: Gateway, bucket: str
) -> None:
    client = exporter(mcp, gateway, bucket)
    continuation = start_held(client, Barrier(db), WAIT)
    gateway.mishaps.append(Mishap("DELETE ", 503, "SlowDown"))

    client.call("cancel_query", continuation=continuation)

    wait_until(lambda: not minio.unfinished_uploads(bucket, "lake/a"), "the upload is aborted")


def test_a_wrong_region_is_told_the_right_one(mcp: Mcp, gateway: Gateway, bucket: str) -> None:
    region = {"x-amz-bucket-region": "eu-west-1"}
    gateway.mishaps.append(Mishap(BEGIN, 301, "PermanentRedirect", headers=region))

    error = exporter(mcp, gateway, bucket).call("export_query", sql="select 1").error

    assert error["message"].endswith("PermanentRedirect; the bucket's region is eu-west-1")
    assert error["retryable"] is False
