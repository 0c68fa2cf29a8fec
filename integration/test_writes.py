"""run_write while nothing breaks: statements, budgets, dry runs, keys and receipts."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest

from harness.audit import pick, records
from harness.barrier import Barrier
from harness.cluster import Database
from harness.mcp import Envelope, HttpClient, Mcp, McpClient, envelope_in
from harness.principals import AGENT, ANALYST, principal
from harness.proxy import Serve, as_yaml
from harness.waiting import wait_until

ADD = "insert into entry (note) values ('a')"
HELD_ADD = "insert into entry (note) select 'a' from pg_advisory_xact_lock_shared(1)"


@pytest.fixture(autouse=True)
def tables(db: Database) -> None:
    db.execute("""
        create table entry (id serial primary key, note text, tags int[]);
        create table item as select generate_series(1, 20) id, 0 stock;
        alter table item add primary key (id);
        create table sale (item int references item deferrable initially deferred)""")


def write(client: McpClient, sql: str, key: str = "k", **arguments: Any) -> Envelope:
    return client.call("run_write", sql=sql, idempotency_key=key, **arguments)


def entries(db: Database) -> int:
    return int(db.value("select count(*) from entry"))


@pytest.mark.one_server
def test_it_is_listed_only_where_the_policy_allows_writes(mcp: Mcp, db: Database) -> None:
    tool = mcp(access="read-write").tools()["run_write"]
    assert list(tool["inputSchema"]["properties"]) == [
        "sql",
        "params",
        "idempotency_key",
        "dry_run",
    ]
    assert tool["annotations"]["readOnlyHint"] is False

    client = mcp()
    assert "run_write" not in client.tools()
    call = {"name": "run_write", "arguments": {"sql": ADD, "idempotency_key": "k"}}
    assert "error" in client.request("tools/call", call)
    assert entries(db) == 0


def test_statements_share_their_parameters_and_one_transaction(mcp: Mcp, db: Database) -> None:
    reply = write(
        mcp(access="read-write"),
        """update item set stock = $3 where id <= $3;
           insert into entry (note, tags) values ($1 || '; $2', $2) returning id, note, tags;
           delete from item where id = 20;""",
        params=["it's", [1, 2], 3],
    )

    result = reply.result
    assert reply["summary"].startswith("COMMITTED: changed 5 rows.")
    assert (result["committed"], result["dry_run"], result["replayed"]) == (True, False, False)
    assert [tuple(entry.values()) for entry in result["statements"]] == [
        ("UPDATE", 3),
        ("INSERT", 1),
        ("DELETE", 1),
    ]
    assert (result["rows_from_statement"], result["is_complete"]) == (2, True)
    assert reply.rows == [[1, "it's; $2", "{1,2}"]]
    assert result["receipt"]["id"] == reply["evidence"]["operation_id"]
    assert "input_digest" in reply["evidence"]
    assert db.rows(
        "select xmin::text from entry union select xmin::text from item where stock = 3"
    ) == [(result["receipt"]["transaction_id"],)]


def test_a_failure_undoes_the_whole_call_and_leaves_the_key_free(mcp: Mcp, db: Database) -> None:
    client = mcp(access="read-write")
    sql = "insert into entry (note) values ('é'); update item set stock = $1 + stok"

    error = write(client, sql, params=[1]).error
    assert (error["code"], error["statement"]) == ("undefined_column", 2)
    assert error["position"] == sql.index("stok") + 1
    assert write(client, f"{ADD}; insert into sale values (99)").code == "constraint_violation"
    assert entries(db) == 0

    assert write(client, ADD).result["replayed"] is False
    assert entries(db) == 1


def test_what_would_leave_the_transaction_is_refused(mcp: Mcp, db: Database) -> None:
    db.execute("create procedure early() language plpgsql as 'begin commit; end'")
    client = mcp(access="schema")

    for statement in (
        "begin",
        "/**/ COMMIT",
        "end",
        "rollback and chain",
        "savepoint s",
        "prepare transaction 'x'",
        "vacuum item",
        "create index concurrently on item (stock)",
        "discard all",
    ):
        error = write(client, f"{ADD}; {statement}").error
        assert (error["code"], error["statement"]) == ("statement_denied", 2), statement
    assert db.value("select is_called from entry_id_seq") is False

    for statement in "call early()", "do 'begin commit; end'":
        assert write(client, f"{ADD}; {statement}").error["sqlstate"] == "2D000"
        assert write(client, f"{ADD}; {statement}", dry_run=True).error["sqlstate"] == "2D000"
    for statement in "copy item from stdin", "copy item to stdout":
        assert write(client, f"{ADD}; {statement}").code == "invalid_argument"
    assert entries(db) == 0


@pytest.mark.one_server
def test_bad_calls_name_their_fault(mcp: Mcp, db: Database) -> None:
    client = mcp(access="read-write")

    for reply, cause in (
        (client.call("run_write", sql=ADD), "needs an idempotency_key"),
        (write(client, ADD, ""), "needs an idempotency_key"),
        (write(client, ADD, "k" * 201), "1 to 200 bytes"),
        (write(client, " ; -- nothing"), "no statement"),
        (write(client, f"{ADD};" * 101), "more than 100 statements"),
        (write(client, "delete from item where id = $2", params=[1]), "sql uses $2"),
        (write(client, "delete from item where id = $0", params=[1]), "sql uses $0"),
        (write(client, "delete from item where id = $2", params=[1, 2]), "no statement uses $1"),
    ):
        assert reply.code == "invalid_argument"
        assert cause in reply.error["message"]
    assert write(client, f"{ADD}; select 'open").code == "syntax_error"
    assert entries(db) == 0


@pytest.mark.one_server
def test_the_access_level_holds_even_in_observe_mode(mcp: Mcp, db: Database) -> None:
    client = mcp(access="read-write", mode="observe")

    assert write(client, f"{ADD}; drop table sale").code == "statement_denied"
    assert entries(db) == 0


def test_a_schema_change_that_loses_nothing_changes_no_rows(mcp: Mcp, db: Database) -> None:
    client = mcp(access="schema")
    sql = """truncate sale;
             create function twice(int) returns int begin atomic select $1 * 2; end;
             update item set stock = twice($1) where id = 1"""

    reply = write(client, sql, params=[4])

    assert [entry["rows_changed"] for entry in reply.result["statements"]] == [0, 0, 1]
    assert db.value("select stock from item where id = 1") == 8


def test_max_rows_changed_bounds_each_statement_and_their_total(mcp: Mcp, db: Database) -> None:
    db.execute("create function restock() returns void as 'update item set stock = 1' language sql")
    client = mcp(access="read-write", max_rows_changed=10)
    six = "update item set stock = 1 where id <= 6"

    for sql, observed in (
        ("update item set stock = 1", 20),
        (f"{six}; {six}", 12),
        (f"{six}; with changed as ({six} returning 1) select count(*) from changed", 12),
        ("select restock()", 20),
    ):
        for dry_run in False, True:
            error = write(client, sql, dry_run=dry_run).error
            assert (error["code"], error["observed"]) == ("rows_changed_limit", observed), sql
    assert db.value("select sum(stock) from item") == 0
    assert write(client, f"{six}; delete from item where id > 16").result["rows_changed"] == 10


def test_a_dry_run_reports_and_keeps_nothing(mcp: Mcp, db: Database) -> None:
    client = mcp(access="read-write")
    sql = "delete from item where id <= 2 returning id"

    reply = client.call("run_write", sql=sql, dry_run=True)
    assert reply["summary"] == "DRY RUN, rolled back: it would change 2 rows."
    assert (reply.result["committed"], reply.result["receipt"]) == (False, None)
    assert reply.rows == [[1], [2]]
    assert db.value("select count(*) from item") == 20
    assert not list(client.folder.rglob("*.db"))

    assert (
        write(client, "insert into sale values (99)", dry_run=True).code == "constraint_violation"
    )
    mended = "insert into sale values (99); insert into item values (99, 0)"
    assert write(client, mended, dry_run=True).result["rows_changed"] == 2
    assert write(client, mended).result["replayed"] is False


def test_returned_rows_never_look_whole_when_they_are_not(mcp: Mcp, db: Database) -> None:
    db.execute("create type mood as enum ('calm')")
    client = mcp(access="read-write", page_rows=5, page_bytes="1kB", max_rows=15)

    reply = write(client, "update item set stock = 1 where id <= 8 returning 'calm'::mood")
    result = reply.result
    assert "PARTIAL: only 5 of the 8 rows" in reply["summary"]
    assert (result["is_complete"], result["truncation_reason"]) == (False, "page_rows")
    assert result["columns"] == [{"name": "mood", "type": "mood"}]

    wide = write(client, f"{ADD} returning repeat('x', 2000)", "wide").result
    assert (wide["rows"], wide["total_rows"], wide["truncation_reason"]) == ([], 1, "page_bytes")

    assert write(client, "update item set stock = 2 returning id", "many").code == "row_limit"
    assert (db.value("select sum(stock) from item"), entries(db)) == (8, 1)


def test_a_key_gives_the_same_receipt_after_a_restart(
    mcp: Mcp, db: Database, tmp_path: Path
) -> None:
    state = tmp_path / "state.db"
    sql = "insert into entry (note) values ($1) returning note"
    client = mcp(access="read-write", state=state)
    receipt = write(client, sql, "private-key", params=["private-note"]).result["receipt"]
    client.process.kill()
    client.process.wait()

    client = mcp(access="read-write", state=state)
    again = write(client, sql, "private-key", params=["private-note"])
    assert (again.result["replayed"], again.result["receipt"]) == (True, receipt)
    assert again["summary"].startswith("ALREADY COMMITTED")
    assert "rows" not in again.result
    assert write(client, sql, "private-key", params=["other"]).code == "idempotency_conflict"
    assert write(client, ADD, "private-key").code == "idempotency_conflict"
    assert db.value("select last_value from entry_id_seq") == entries(db) == 1

    stored = b"".join(file.read_bytes() for file in tmp_path.glob("state.db*"))
    assert receipt["id"].encode() in stored
    assert b"private" not in stored


@pytest.mark.one_server
def test_a_key_belongs_to_its_principal_and_profile(serve: Serve, db: Database) -> None:
    config = as_yaml(
        profiles={"one": db.url, "two": db.url}, principals=principal(AGENT) | principal(ANALYST)
    )
    proxy = serve(config=config, access="read-write", http="127.0.0.1:0")

    for replayed in False, True:
        for role in AGENT, ANALYST:
            for profile in "one", "two":
                reply = write(HttpClient(proxy, role.password), ADD, profile=profile)
                assert reply.result["replayed"] is replayed
    assert entries(db) == 4


def test_concurrent_calls_with_one_key_run_once(mcp: Mcp, db: Database, tmp_path: Path) -> None:
    settings = {"access": "read-write", "state": tmp_path / "state.db", "lock_timeout": "1min"}
    clients = [mcp(**settings), mcp(**settings)]
    impatient = mcp(**settings, fetch_timeout="100ms")
    barrier = Barrier(db)

    calls = [
        (client, client.start("run_write", sql=HELD_ADD, idempotency_key="k"))
        for client in clients * 4
    ]
    wait_until(barrier.held, "one of them runs")
    assert write(impatient, HELD_ADD).code == "write_in_progress"
    assert write(impatient, ADD).code == "idempotency_conflict"
    barrier.lift()

    results = [envelope_in(client.response(call)).result for client, call in calls]
    assert sorted(result["replayed"] for result in results) == [False] + [True] * 7
    assert all(result["receipt"] == results[0]["receipt"] for result in results)
    assert db.value("select last_value from entry_id_seq") == entries(db) == 1


@pytest.mark.one_server
def test_records_expire_and_one_of_another_format_is_not_guessed_at(
    mcp: Mcp, db: Database, tmp_path: Path
) -> None:
    client = mcp(access="read-write", state=tmp_path / "state.db")
    assert write(client, ADD)["ok"]

    with closing(sqlite3.connect(tmp_path / "state.db", isolation_level=None)) as file:
        ((days_left,),) = file.execute(
            "select expires_ms / 864e5 - unixepoch() / 864e2 from receipts"
        )
        assert round(days_left) == 7
        file.execute("update receipts set record = json_set(record, '$.format', 2)")
        assert write(client, ADD).code == "state_unavailable"

        file.execute("update receipts set expires_ms = 1")
        assert write(client, ADD, "other")["ok"]
        assert file.execute("select count(*) from receipts").fetchall() == [(1,)]
    assert write(client, ADD).result["replayed"] is False
    assert entries(db) == 3


@pytest.mark.one_server
def test_without_a_store_or_a_second_connection_nothing_runs(
    mcp: Mcp, db: Database, tmp_path: Path
) -> None:
    (tmp_path / "notes").write_text("not a database " * 100)

    error = write(mcp(access="read-write", state=tmp_path / "notes"), ADD).error
    assert error["code"] == "state_unavailable"
    assert "not a pgtether state file" in error["message"]
    error = write(mcp(access="read-write", max_connections=1), ADD).error
    assert error["code"] == "connection_limit"
    assert "two connections" in error["hint"]
    assert db.value("select is_called from entry_id_seq") is False


@pytest.mark.one_server
def test_the_audit_trail_tells_what_each_call_left(mcp: Mcp, tmp_path: Path, pgtether: Any) -> None:
    trail = tmp_path / "audit.jsonl"
    client = mcp(access="read-write", audit=trail)
    sql = "insert into entry (note) values ('hush'), ($1)"

    def effect(reply: Envelope) -> tuple[Any, ...]:
        operation = reply["evidence"]["operation_id"]
        (record,) = records(trail, 1, event="operation", operation_id=operation)
        return pick(record, "code", "committed", "replayed", "rows_changed", "transaction_id")

    rehearsed, first, again = (
        write(client, sql, "hush-key", params=["hush"], dry_run=dry) for dry in (True, False, False)
    )
    failed = write(client, "insert into sale values (99)")

    transaction = first.result["receipt"]["transaction_id"]
    assert effect(rehearsed) == (None, False, False, 2, None)
    assert effect(first) == (None, True, False, 2, transaction)
    assert effect(again) == (None, True, True, 2, transaction)
    assert effect(failed) == ("constraint_violation", None, None, None, None)
    statements = records(trail, event="statement", operation_id=first["evidence"]["operation_id"])
    assert [pick(each, "sql", "rows_changed") for each in statements] == [
        ("insert into entry (note) values (?), ($1)", 2),
        ("COMMIT", None),
    ]
    for reply, verdict in [(rehearsed, "Dry run"), (first, "Committed"), (again, "Replayed")]:
        story = pgtether("audit", trail, "--operation", reply["evidence"]["operation_id"])
        assert f"\n**{verdict}" in story.stdout
    assert "hush" not in trail.read_text()


def test_a_function_that_truncates_has_an_exact_count(mcp: Mcp, db: Database) -> None:
    db.execute(f"""
        create function refill() returns void language sql as $$ truncate entry; {ADD} $$;
        create function add() returns void language sql as $$ {ADD} $$""")
    sql = "select refill(); select add(); select refill()"

    assert write(mcp(access="read-write"), sql).code == "rows_dropped_limit"
    reply = write(mcp(access="read-write", max_rows_dropped=2), sql)

    counts = [pick(each, "rows_changed", "rows_dropped") for each in reply.result["statements"]]
    assert counts == [(1, None), (1, None), (1, 2)]
    assert reply["summary"].startswith("COMMITTED: changed 3 rows and dropped 2 rows.")


def test_a_table_that_is_truncated_again_hides_no_rows(mcp: Mcp, db: Database) -> None:
    db.execute("""
        create function refill(name text) returns void language plpgsql as $$ begin
          execute format('truncate %I', name);
          execute format('insert into %I (note) select generate_series(1, 4)', name);
        end $$""")
    client = mcp(access="schema", max_rows_inserted=10, max_rows_dropped=100)
    refill = "select refill('entry');"

    own = "create table fresh as select 'a' as note; select refill('fresh')"
    reply = write(client, own, dry_run=True)
    assert [each["rows_changed"] for each in reply.result["statements"]] == [1, None]
    assert "1 statement whose effect is not counted" in reply["summary"]
    assert write(client, refill * 3).code == "rows_changed_limit"
    assert write(client, refill * 2).result["committed"]
    assert entries(db) == 4


def test_a_write_keeps_its_slot_between_its_statements(mcp: Mcp, db: Database) -> None:
    # The queue would give up before it took a standstill for one.
    client = mcp(access="read-write", max_concurrent=1, queue_timeout="900ms", lock_timeout="1min")
    barrier = Barrier(db)
    sql = f"update item set stock = stock + 1 where id = 1; {HELD_ADD}; {ADD}"

    first = client.start("run_write", sql=sql, dry_run=True)
    wait_until(barrier.held, "the first write is held")
    client.start("run_sql", sql="select pg_sleep(100)")
    wait_until(lambda: len(db.backends()) == 3, "the read has its connection")
    barrier.lift()

    assert envelope_in(client.response(first)).result["rows_changed"] == 3
