"""Memory does not grow with the size of a row, a result or a pipeline."""

import threading
from collections import Counter

import pytest

from harness.messages import COPY_DONE, SYNC, copy_data, query, run
from harness.proxy import assert_memory_below

pytestmark = pytest.mark.one_server

ALLOWANCE = 8 << 20
GIGABYTE = "select repeat('x', 107375) from generate_series(1, 10000)"
HUGE_ROW = "select repeat('x', 100 << 20)"


@pytest.fixture
def watched(serve):
    """Gives a client, and checks the proxy's peak memory after the test."""
    proxies = []

    def start(**settings):
        proxy = serve(**{"max_bytes": "2GB", "statement_timeout": "100s"} | settings)
        client = proxy.wire()
        client.ok("select 1")
        proxies.append((proxy, proxy.peak_memory()))
        return client

    yield start
    ((proxy, before),) = proxies
    assert_memory_below(proxy.peak_memory() - before, ALLOWANCE)


def count_replies(client):
    """Reads to ReadyForQuery and keeps nothing."""
    counts = Counter()
    while not counts["Z"]:
        counts[client.read().kind] += 1
    return counts


def test_gigabyte_to_a_client_that_is_slow_to_start(db, watched):
    client = watched(access="read-write")

    client.send(query(GIGABYTE))
    db.wait_for_backend(client.pid, "wait_event = 'ClientWrite'")
    db.wait_for_backend(client.pid, "clock_timestamp() - query_start > '300ms'")

    assert count_replies(client) == {"T": 1, "D": 10_000, "C": 1, "Z": 1}


@pytest.mark.parametrize("access", ["read-only", "read-write"])
def test_one_huge_row(watched, access):
    replies = watched(access=access).query(HUGE_ROW)

    assert replies.summary == "T D C Z(I)"
    assert replies[1].size == (100 << 20) + 11


def test_one_huge_row_that_is_discarded(watched):
    assert watched(max_bytes="1MB").query(HUGE_ROW).error.code == "row_too_wide"


@pytest.mark.parametrize("max_bytes", ["1MB", "2GB"])
def test_one_huge_error(watched, max_bytes):
    replies = watched(max_bytes=max_bytes).query("select repeat('x', 30 << 20)::bool")

    assert replies.summary == "E(22P02) Z(I)"


def test_long_copy_in(db, watched):
    db.execute("create table page (body text)")
    client = watched(access="read-write")

    client.send(query("copy page from stdin where false"))
    for _ in range(1000):
        client.send(copy_data("x" * 100_000 + "\n"))

    assert client.exchange(COPY_DONE).summary == "G C Z(I)"


def test_pipeline_of_large_values_does_not_deadlock(watched):
    client = watched()
    statement = run("select $1", "x" * 100_000)

    def send_all():
        for _ in range(10_000):
            client.send(statement)
        client.send(SYNC)

    sender = threading.Thread(target=send_all, daemon=True)
    sender.start()

    assert count_replies(client) == {"1": 10_000, "2": 10_000, "D": 10_000, "C": 10_000, "Z": 1}
    sender.join()
