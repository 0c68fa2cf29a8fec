"""mode: observe changes nothing, and records what would have tripped."""

import pytest

from harness.conversation import transcript
from harness.messages import SYNC, query, run
from harness.waiting import wait_until

SCHEMA = "create table account as select n as id, 0 as balance from generate_series(1, 30) n"
SELECT = "table account"
UPDATE = "update account set balance = 0"
WRITES = {"access": "read-write"}

CASES = {
    "row_limit": ({"max_rows": 10}, SELECT),
    "byte_limit": ({"max_bytes": 100}, SELECT),
    "rows_changed_limit": ({"max_rows_changed": 10} | WRITES, UPDATE),
    "rows_changed_limit, hidden": (
        {"max_rows_changed": 10} | WRITES,
        f"with u as ({UPDATE}) select",
    ),
    "cost_limit": ({"max_cost": 0.5}, SELECT),
    "readonly_violation": ({}, UPDATE),
    "statement_denied": (WRITES, "comment on table account is 'a'"),
}


@pytest.mark.parametrize("name", CASES)
def test_client_hears_the_server_and_the_log_hears_each_trip_once(db, serve, name):
    db.execute(SCHEMA)
    settings, sql = CASES[name]
    conversation = [sql, run(sql) + SYNC, f"select; {sql}"]
    proxy = serve(mode="observe", **settings)

    assert transcript(proxy.wire(), conversation) == transcript(db.wire(), conversation)

    code = name.partition(",")[0]
    wait_until(lambda: len(proxy.log_lines(f"would trip {code}")) >= 3, "each trip is logged")
    assert len(proxy.log_lines("would trip")) == 3


def test_nothing_is_injected_or_corrected(serve):
    client = serve(mode="observe").wire()

    assert client.value("show statement_timeout") == "0"
    assert client.value("show default_transaction_read_only") == "off"
    assert client.query("set lock_timeout = '1h'").summary == "C Z(I)"
    assert client.value("show lock_timeout") == "1h"


def test_deadlines_pass_without_effect(serve):
    timeouts = ("statement_timeout", "idle_in_transaction_timeout", "transaction_timeout")
    proxy = serve(mode="observe", **dict.fromkeys(timeouts, "100ms"))
    client = proxy.wire()

    assert client.query("begin; select pg_sleep(0.5)").summary == "C T D C Z(T)"
    for timeout in timeouts:
        proxy.wait_for_log(f"would trip {timeout}")
    assert client.query("commit").tags == ["COMMIT"]


def test_client_can_still_cancel(db, serve):
    client = serve(mode="observe").wire()
    client.send(query("select pg_sleep(60)"))
    db.wait_until_sleeping(client.pid)

    client.cancel()

    assert client.read_until("Z").summary == "T E(57014) Z(I)"
