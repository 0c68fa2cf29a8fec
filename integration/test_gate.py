"""A trip is a real error: it leaves what an error raised by the server at that row would leave.

The oracle is the server. Each conversation passes its rows through `counted`, which on a direct
connection raises 54000 at row 11, and behind a proxy with max_rows = 10 does nothing.
"""

import itertools

import pytest

from harness.conversation import Conversation, Say, play
from harness.messages import (
    COPY_DONE,
    FLUSH,
    SYNC,
    bind,
    copy_data,
    execute,
    parse,
    query,
    run,
)

SCHEMA = """
create table account (id int primary key, balance int);
create table journal (note text);
create sequence later;
create function counted(n int) returns int language plpgsql as $$
begin
  if n > current_setting('oracle.max_rows', true)::int then
    raise sqlstate '54000';
  end if;
  return n;
end $$;
create function noted(n int) returns int language sql as $$
  insert into journal values ('row') returning n $$;
"""
FRESH_DATA = """
truncate account, journal;
alter sequence later restart;
insert into account select n, 0 from generate_series(1, 30) n
"""

TRIPPERS = {
    "select": "select counted(id) from account",
    "update": "update account set balance = 1 returning counted(id)",
    "writing function": "select counted(noted(id)) from account",
    "writing CTE": "with gone as (delete from account returning id) select counted(id) from gone",
    "copy": "copy (update account set balance = 1 returning counted(id)) to stdout",
    # Long enough for the cancel to arrive while it runs.
    "endless": "select counted(noted(n)) from (select generate_series(1, 2000000000) n) endless",
}

BEFORE = "insert into journal values ('before')"
AFTER = "insert into journal values ('after')"
# A rollback would not hide that this ran.
LASTING = "select nextval('later'), pg_advisory_lock(1)"


def shapes(trip: str) -> dict[str, list[str]]:
    """Statements in the order of sending. Each is played in each of the WAYS."""
    return {
        "alone": [trip],
        "between others": [BEFORE, trip, AFTER, LASTING],
        "in a block": ["begin", BEFORE, trip, AFTER, "commit"],
        "after a commit": ["begin", BEFORE, "commit", trip, AFTER],
        "after a savepoint": ["begin", BEFORE, "savepoint a", trip, "rollback to a", AFTER],
        "before a savepoint": ["begin", trip, "savepoint a", "rollback to a", "commit"],
        "before a begin": [BEFORE, trip, "begin", AFTER],
        "in a chained block": ["begin", BEFORE, "commit and chain", trip, "commit"],
    }


WAYS = {
    "Queries": lambda sqls: sqls,
    "Queries in one write": lambda sqls: [Say(b"".join(map(query, sqls)), count=len(sqls))],
    "one Query": lambda sqls: ["; ".join(sqls)],
    "Syncs in one write": lambda sqls: [
        Say(b"".join(run(s) + SYNC for s in sqls), count=len(sqls))
    ],
    "one Sync": lambda sqls: [b"".join(map(run, sqls)) + SYNC],
}

UPDATE = TRIPPERS["update"]
SELECT = TRIPPERS["select"]

# fmt: off
PARTICULARS: dict[str, Conversation] = {
    "later Parse does not happen": [run(UPDATE) + parse("select 1", "a") + SYNC,
                                    parse("select 1", "a") + SYNC],
    "later Query is skipped until Sync": [run(UPDATE) + query(AFTER) + SYNC],
    "unnamed statement survives": [run("select counted(id) from account limit $1", "30") + SYNC,
                                   bind("3") + execute() + SYNC],
    "error comes before the Sync": [Say(run(UPDATE) + FLUSH, "E"), run(AFTER) + SYNC],
    "only the third of five groups fails": [
        Say(b"".join(run(s) + SYNC for s in [BEFORE, BEFORE, UPDATE, AFTER, AFTER]), count=5)],
    "batch of small inserts is undone": [run(BEFORE) * 50 + run(UPDATE) + SYNC],
    "portal trips in a later batch": [
        parse(TRIPPERS["writing function"]) + bind() + execute(rows=4) * 3 + run(LASTING) + SYNC],
    "cursor trips in a later fetch": [
        f"begin; declare c cursor for {TRIPPERS['writing function']}", "fetch 8 c",
        "fetch 8 c; commit"],
    "prepared statement": [f"prepare p as {UPDATE}", "execute p", run("execute p") + SYNC],
    "set is undone": [f"set work_mem = '5MB'; {SELECT}", "select 1 where current_setting("
                      "'work_mem') = '5MB'"],
    "notification is not sent": ["listen news", f"notify news; {SELECT}"],
    "copy in is undone": [Say(query(f"copy journal from stdin; {SELECT}"), "G"),
                          copy_data("copied\n") + COPY_DONE],
    "transaction is not prepared": [f"begin; {UPDATE}; prepare transaction 't'", "rollback",
                                    "commit prepared 't'"],
    "the server's later error is not seen": ["select counted(id) / (20 - id) from account"],
}

# A read in a read-only session may skip the gate, unless it has an effect to undo.
READ_ONLY: dict[str, Conversation] = {
    "block is aborted": ["begin", SELECT, "select 1"],
    "pipelined commit rolls back": [
        Say(query("begin") + query("set work_mem = '5MB'") + query(SELECT) + query("commit"),
            count=4)],
    "later statement does not run": [f"{SELECT}; select pg_advisory_lock(1)"],
    "later Execute does not run": [run(SELECT) + run("select pg_advisory_lock(1)") + SYNC],
    "earlier set is undone": [run("set work_mem = '5MB'") + run(SELECT) + SYNC],
    "set_config is undone": [
        "select counted(id), set_config('work_mem', '5MB', false) from account"],
    "savepoint recovers": ["begin", "savepoint a", run(SELECT) + SYNC, "rollback to a"],
}
# fmt: on

LEFT_BEHIND = """
select (select sum(balance) || ' in ' || count(*) from account),
       (select string_agg(note, ',') from journal),
       (select is_called from later),
       (select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()),
       current_setting('work_mem')
"""


def outcome(db, client, conversation, left_behind=LEFT_BEHIND):
    db.execute(FRESH_DATA)
    replies = play(client, [*conversation, "commit"])
    state = client.ok(left_behind).rows
    client.ok("discard all")
    # A write returns its rows only once it has them all, so the oracle fails before it sends any.
    replies = replies.without("TDHd")
    return {"replies": replies.summary, "tags": replies.tags, "state": state}


@pytest.fixture
def agrees_with_oracle(db, serve):
    db.execute(SCHEMA)

    def check(conversation, access="unrestricted", sqlstate="54000"):
        oracle = db.wire(**{"oracle.max_rows": "10"})
        client = serve(max_rows=10, max_rows_changed="unlimited", access=access).wire()
        expected = outcome(db, oracle, conversation)
        assert f"E({sqlstate})" in expected["replies"], "the conversation never trips"
        assert outcome(db, client, conversation) == expected

    return check


@pytest.mark.parametrize(("shape", "way"), itertools.product(shapes(""), WAYS))
def test_trip_at_any_place_in_a_transaction(agrees_with_oracle, shape, way):
    agrees_with_oracle(WAYS[way](shapes(UPDATE)[shape]))


@pytest.mark.parametrize(("kind", "way"), itertools.product(TRIPPERS, WAYS))
def test_trip_of_any_kind_of_statement(agrees_with_oracle, kind, way):
    agrees_with_oracle(WAYS[way](shapes(TRIPPERS[kind])["between others"]))


@pytest.mark.parametrize("name", PARTICULARS)
def test_trip_in_a_particular_conversation(agrees_with_oracle, name):
    agrees_with_oracle(PARTICULARS[name])


def test_servers_earlier_error_wins(agrees_with_oracle):
    agrees_with_oracle(["select counted(id) / (5 - id) from account"], sqlstate="22012")


@pytest.mark.parametrize("name", READ_ONLY)
def test_trip_in_a_read_only_session(agrees_with_oracle, name):
    agrees_with_oracle(READ_ONLY[name], access="read-only")


def test_oracle_raises_at_the_row_where_the_proxy_trips(db, serve):
    db.execute(SCHEMA + FRESH_DATA)
    expected = "T D*10 E(54000) Z(I)"

    assert db.wire(**{"oracle.max_rows": "10"}).query(SELECT).summary == expected
    assert serve(max_rows=10).wire().query(SELECT).summary == expected
    assert db.wire().query(SELECT).summary == "T D*30 C Z(I)"


def test_write_of_exactly_max_rows_commits(db, serve):
    db.execute(SCHEMA + FRESH_DATA)
    client = serve(max_rows=30, access="read-write").wire()

    assert client.query(UPDATE).summary == "T D*30 C Z(I)"
    assert db.value("select sum(balance) from account") == 30
