"""Within budget, the same bytes get the same replies from the proxy as from the server.

The gate converts a Query to the extended protocol and splits one of several statements, and the
server treats each of those forms a little differently. Every known difference has a conversation
here. Nothing states the right answer: the server gives it, down to each error's position.
"""

import pytest

from harness import oids
from harness.conversation import Conversation, Say, transcript
from harness.messages import (
    COPY_DONE,
    FLUSH,
    SYNC,
    bind,
    close_portal,
    close_statement,
    copy_data,
    copy_fail,
    describe_portal,
    describe_statement,
    execute,
    function_call,
    parse,
    query,
    run,
)

SCHEMA = """
create table item (id int primary key, label text);
create table part (item int references item deferrable initially deferred);
create procedure commits_inside() language plpgsql as $$
  begin insert into item values (100); commit; insert into item values (101); end $$;
create function talks() returns int language plpgsql as $$
  begin raise notice 'hello' using detail = 'more'; return 1; end $$;
create function misspelt() returns int language plpgsql as $$ begin return nope; end $$;
"""
FRESH_DATA = """
drop table if exists extra; drop function if exists atomic; truncate item, part;
insert into item select n, 'item ' || n from generate_series(1, 5) n
"""
# Shows what the conversation left behind, and would also turn up any reply too many.
AFTERWARDS = ["table item", "commit", "table item", "select to_regclass('extra')"]

ADD = "insert into item values (6)"
ADD_MORE = "insert into item values (7) returning id"
ORPHAN = "insert into part values (99) returning item"
COPY_IN = "copy item from stdin"

# fmt: off
READS: dict[str, Conversation] = {
    "nothing": ["", ";", " ; ;", "-- ping", "/* a /* nested */ comment */"],
    "empty statements between": [";; select 1;; select 2;; -- the end"],
    "no cursor of the proxy's shows": ["select name from pg_cursors"],
    "no rows and no columns": ["select from item", "table item limit 0"],
    "notice": ["select talks()", "select talks(); select talks()"],
    "error in mid-result": ["select 1 / (3 - id) from item"],
    "syntax error": ["selec 1", "select 'unterminated", "select (1; select 2)"],
    "position counts characters": ["select 'żółć'; /* ☃ */ select nope from item"],
    "position in an inner query": ["select 1; select misspelt()"],
    "syntax is checked before anything runs": ["select talks(); selec 2"],
    "scanner's notice comes once": [f"select 1; select 2 as {'x' * 70}"],
    "scanner's notice before an error": [f"select 1/0; select 2 as {'x' * 70}",
                                         f"select 1 as {'x' * 70}; selec",
                                         f"select 1 as {'x' * 70}; select 2 as {'x' * 70}"],
    "scanner's warning has a position": ["set standard_conforming_strings = off",
                                         r"select 'a\\b'; select talks(), 'c\'d'"],
    "invalid UTF-8": [query(b"select 1; select '\xff'")],
    "parameter in a Query": ["select $1", "select 1; select $1::int", "select 'é', $2"],
    "only inside a block": ["set local work_mem = '5MB'", "declare c cursor for table item",
                            "savepoint a", "lock item in access share mode"],
    "nothing to end": ["commit", "rollback", "commit and chain", "begin", "begin"],
    "set local in an implicit block": ["set local work_mem = '5MB'; show work_mem",
                                       "show work_mem"],
    "set is undone by an error": ["set application_name = 'a'; select 1/0",
                                  "set application_name = 'b'; select 1"],
    "cursor in an implicit block": ["declare c cursor for table item; fetch 2 c", "fetch 2 c"],
    "savepoints need an explicit block": ["select 1; savepoint a", "select 1; release a",
                                          "select 1; rollback to a"],
    "chain needs an explicit block": ["select 1; commit and chain", "select 1; rollback and chain",
                                      "begin; select 1; commit and chain; select 2"],
    "isolation level first": ["set transaction isolation level serializable; "
                              "show transaction_isolation"],
    "isolation level too late": ["select 1; begin isolation level serializable"],
    "discard all": ["discard all", "select 1; discard all", "discard all; select 1"],
    "aborted block": ["begin; select 1/0", "select 1; rollback", "", "selec",
                      "rollback; select 1; select 2"],
    "binary cursor": ["begin", "declare c binary cursor for table item", "fetch 2 c",
                      "fetch 1 c; fetch 1 c", run("fetch 1 c") + SYNC],
    "binary cursor with hold": ["declare c binary cursor with hold for table item", "fetch 2 c",
                                "close c"],
    "scroll cursor": ["begin; declare c scroll cursor for table item",
                      "move last c; fetch backward 2 c"],
    "prepare and execute": ["prepare p(int) as select $1 + 1", "execute p(1); execute p(2)",
                            "deallocate p; execute p(3)"],
    "copy out": ["copy item to stdout", "copy item to stdout (format binary); select 1",
                 run("copy item to stdout (format csv, header)") + SYNC],
    "describe and wait": [Say(parse("select $1::int") + describe_statement() + FLUSH, "T"), SYNC],
    "error comes without a Sync": [Say(parse("selec"), "E"), bind() + query("select 1") + SYNC],
    "five groups in one write": [Say((run("select $1", "a") + SYNC) * 5, count=5)],
    "queries in one write": [Say(query("select 1") + query("selec") + query("select 2; select 3")
                                 + SYNC + SYNC, count=5)],
    "parse, close, parse": [parse("select 1", "a") + close_statement("a") + parse("select 2", "b")
                            + close_portal("none") + SYNC],
    "duplicate name": [parse("select 1", "a") + parse("select 2", "a") + SYNC,
                       bind(statement="a") + execute() + SYNC],
    "unknown names": [bind(statement="a") + SYNC, execute("a") + SYNC, describe_portal("a") + SYNC],
    "several statements in a Parse": [run("select 1; select 2") + SYNC],
    "empty Parse": [parse("") + bind() + describe_portal() + execute() + SYNC],
    "portal in batches": [parse("table item") + bind() + execute(rows=2) * 4 + SYNC],
    "portal across Syncs": ["begin", parse("table item") + bind(portal="p") + SYNC,
                            execute("p", 2) + SYNC, "fetch 1 p", execute("p") + SYNC],
    "binary values": [parse("select $1, $2::text", types=[oids.INT4])
                      + bind(b"\0\0\0\7", None, binary_values=True, binary_results=True)
                      + describe_portal() + execute() + SYNC],
    "wrong parameters": [run("select $1::int") + SYNC, run("select $1::int", "x") + SYNC],
    "unnamed statement lives on": [run("table item") + SYNC, bind() + execute() + SYNC],
    "a Query ends the unnamed statement": [parse("select 1") + SYNC, "select 2; select 3",
                                           bind() + execute() + SYNC],
    "a Query ends the unnamed portal": ["begin", parse("table item") + bind() + SYNC,
                                        "select 2; select 3", execute() + SYNC],
    "execute, flush and wait": [Say(run("table item") + FLUSH, "C"), SYNC],
    "copy messages out of turn": [copy_data("1\n") + COPY_DONE + copy_fail("no") + SYNC],
}

WRITES: dict[str, Conversation] = {
    "tags": [ADD, ADD_MORE, "update item set label = 'x'", "delete from item where id > 3"],
    "constraint error's fields": ["insert into item values (1) returning id"],
    "deferred error replaces the tag": [ORPHAN, "insert into part select 99"],
    "deferred error after several": [f"{ORPHAN}; select 1", f"{ADD}; {ORPHAN}",
                                     f"{ORPHAN}; commit; {ADD}"],
    "deferred error at Sync": [run(ORPHAN) + SYNC],
    "error undoes the implicit block": [f"{ADD}; select 1/0; {ADD_MORE}"],
    "syntax error prevents the first": [f"{ADD}; commit; selec"],
    "commit in an implicit block": [f"{ADD}; commit; {ADD_MORE}; select 1/0"],
    "rollback in an implicit block": [f"{ADD}; rollback; {ADD_MORE}"],
    "begin adopts the implicit block": [f"{ADD}; begin; {ADD_MORE}", "rollback"],
    "implicit block after an explicit": [f"begin; {ADD}; commit; {ADD_MORE}; select 1/0"],
    "block left open": [f"begin; {ADD}; savepoint a; select 1/0", f"rollback to a; {ADD_MORE}"],
    "prepared transaction": [f"{ADD}; prepare transaction 't'; select 1", "commit prepared 't'"],
    "empty prepared transaction": ["prepare transaction 't'; select 1", "commit prepared 't'"],
    "lock": ["lock item", "lock item; select 1", "select 1; lock item"],
    "vacuum": ["vacuum item", "vacuum item; select 1", "select 1; vacuum item",
               "commit; vacuum item", run("vacuum item") + SYNC],
    "concurrently": ["create index concurrently i on item (label)",
                     "drop index concurrently i; select 1", "drop index concurrently i"],
    "call that commits": ["call commits_inside()"],
    "call that commits, among others": ["call commits_inside(); select 1",
                                        "select 1; call commits_inside()"],
    "do that commits": [f"do $$ begin {ADD}; commit; perform 1/0; end $$"],
    "table used at once": ["create table extra as select 1 as n; insert into extra values (2)"],
    "semicolons in a function body": [
        "create function atomic() returns int begin atomic select 1; "
        "select case when true then 2 end; end; select atomic()"],
    "semicolons in a rule": [
        "create table extra (n int); create rule r as on insert to extra do also "
        f"({ADD}; delete from item where id = 1); insert into extra values (1)"],
    "notify": ["listen news", "notify news, 'a'", "select pg_notify('news', 'b'); select 1",
               "notify news, 'c'; select 1/0"],
    "error undoes the pipeline": [run(ADD) + run("select 1/0") + run("select 2") + SYNC],
    "block within a pipeline": [run(ADD) + run("begin") + run(ADD_MORE) + run("commit")
                                + run("select 1/0") + SYNC],
    "batch of inserts": [parse("insert into item values ($1)")
                         + b"".join(bind(str(n)) + execute() for n in range(10, 60)) + SYNC],
    "suspended write": [parse("delete from item returning id") + bind() + execute(rows=2) + SYNC],
    "copy in": [Say(query(COPY_IN), "G"), copy_data("6\ta\n7") + copy_data("\tb\n") + COPY_DONE],
    "copy in without waiting": [query(COPY_IN) + copy_data("6\ta\n") + COPY_DONE],
    "copy in among others": [Say(query(f"{ADD}; {COPY_IN}; select count(*) from item"), "G"),
                             copy_data("7\ta\n") + COPY_DONE],
    "copy in ignores Sync and Flush": [Say(run(COPY_IN) + SYNC, "G"),
                                       copy_data("6\ta\n") + FLUSH + COPY_DONE + SYNC],
    "copy in, all in one write": [run(COPY_IN) + SYNC + copy_data("6\ta\n") + SYNC + COPY_DONE
                                  + SYNC],
    "copy goes on after a bad row": [Say(query(COPY_IN), "G"), copy_data("six\ta\n"),
                                     copy_data("7\tb\n") + COPY_DONE + query("select 1")],
    "extended copy with a bad row": [Say(run(COPY_IN) + SYNC, "G"), Say(copy_data("six\ta\n"), "E"),
                                     copy_data("7\tb\n") + COPY_DONE + SYNC],
    "copy fail": [Say(query(COPY_IN), "G"), copy_data("6\ta\n") + copy_fail("changed my mind")],
    "copy into nothing": [run("copy nowhere from stdin") + SYNC],
    "function call": [function_call(oids.SET_CONFIG, "work_mem", "5MB", "f"), function_call(1)],
    "large object": ["begin", "select lo_create(7000)",
                     function_call(oids.LO_OPEN, "7000", oids.INV_WRITE),
                     function_call(oids.LOWRITE, "0", "text"), "select lo_get(7000)", "rollback"],
}
# fmt: on

POLICIES = {
    "gated": {"access": "unrestricted"},
    "costed": {"access": "unrestricted", "max_cost": 1_000_000},
}


@pytest.fixture
def hear(db):
    """Plays a conversation from the same starting point each time."""
    db.execute(SCHEMA)

    def hear(client, conversation):
        db.execute(FRESH_DATA)
        return transcript(client, [*conversation, *AFTERWARDS])

    return hear


@pytest.mark.parametrize("name", READS)
def test_read_only_session_hears_what_the_server_says(db, serve, hear, name):
    expected = hear(db.wire(default_transaction_read_only="on"), READS[name])
    assert hear(serve().wire(), READS[name]) == expected


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("name", READS | WRITES)
def test_writing_session_hears_what_the_server_says(db, serve, hear, name, policy):
    conversation = (READS | WRITES)[name]
    expected = hear(db.wire(), conversation)
    assert hear(serve(**POLICIES[policy]).wire(), conversation) == expected


@pytest.mark.parametrize(
    ("encoding", "codec", "word"),
    [("LATIN1", "latin-1", "café"), ("SJIS", "shift_jis", "表示"), ("EUC_JP", "euc_jp", "表示")],
)
def test_other_encodings_keep_their_bytes_and_positions(db, serve, encoding, codec, word):
    conversation = [query(f"select '{word}'; select '{word}', nope".encode(codec))]
    expected = transcript(db.wire(client_encoding=encoding), conversation)
    client = serve(access="read-write").wire(client_encoding=encoding)
    assert transcript(client, conversation) == expected


@pytest.mark.parametrize("policy", POLICIES)
def test_query_behind_an_execute_commits_both(db, serve, policy):
    """PostgreSQL 18 loses track of its transaction here, so it cannot give the right answer."""
    db.execute(SCHEMA)
    client = serve(**POLICIES[policy]).wire()

    assert client.exchange(run(ADD_MORE), query("select 1")).summary == "1 2 D C T D C Z(I)"
    assert db.rows("select id from item") == [(7,)]


def test_notification_reaches_an_idle_listener(db, serve):
    listener = serve().wire()
    listener.ok("listen news")

    db.execute("notify news, 'extra'")

    (notification,) = listener.read_until("A")
    assert notification.body[4:] == b"news\0extra\0"


def test_fatal_error_arrives_before_the_socket_closes(db, serve):
    client = serve().wire()

    db.rows(f"select pg_terminate_backend({client.pid})")

    last_words = client.read_to_end()
    assert last_words.summary == "FATAL(57P01)"
    assert "administrator command" in last_words.error.message


def test_query_still_runs_in_parallel(db, serve):
    """Capping an Execute's row count would be an easy way to count, and would prevent this."""
    db.execute("create table wide as select generate_series(1, 1000) as n")
    client = serve(access="read-write").wire(
        parallel_setup_cost="0", parallel_tuple_cost="0", min_parallel_table_scan_size="0"
    )
    db.execute("""
        create function in_worker(leader int) returns bool parallel safe language plpgsql as
        $$ begin return pg_backend_pid() <> leader; end $$""")
    client.ok("set parallel_leader_participation = off")

    assert client.value(f"select bool_and(in_worker({client.pid})) from wide") == "t"
