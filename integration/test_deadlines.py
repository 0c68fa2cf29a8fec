"""The four timeouts. The proxy's own clocks decide, whatever becomes of the server's settings."""

import time

import pytest

from harness import oids
from harness.conversation import Conversation, play
from harness.messages import (
    COPY_DONE,
    FLUSH,
    SYNC,
    bind,
    copy_data,
    execute,
    function_call,
    parse,
    query,
    run,
)

# Long enough for an innocent statement on a busy machine.
LIMIT = "500ms"
LIMIT_S = 0.5
SLEEP = "select pg_sleep(60)"
ADD = "insert into journal values ('a')"

# No inspection of the SQL can tell that this view switches the server's timeouts off.
SCHEMA = """
create table journal (note text);
create view innocent as
  select count(set_config(name, '0', false)) from pg_settings where name in
    ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')
"""
DISARM = "table innocent"


@pytest.fixture(autouse=True)
def schema(db):
    db.execute(SCHEMA)


def at_commit(db, body):
    db.execute(f"""
        create function at_commit() returns trigger language plpgsql as $$ {body} $$;
        create constraint trigger at_commit after insert on journal
          deferrable initially deferred for each row execute function at_commit()""")


class TestStatementTimeout:
    @pytest.fixture
    def client(self, serve):
        return serve(statement_timeout=LIMIT, access="unrestricted", max_bytes="unlimited").wire()

    def test_slow_read_is_stopped_and_the_session_goes_on(self, serve):
        client = serve(statement_timeout=LIMIT).wire()
        started = time.monotonic()

        assert client.query(SLEEP).summary == "T E(57014) Z(I)"
        assert time.monotonic() - started >= LIMIT_S * 0.9
        assert client.value("select 1") == "1"

    def test_proxys_own_error_is_typed_and_undoes_the_batch(self, db, client):
        client.ok(DISARM)

        replies = client.exchange(run(ADD), run(SLEEP), run(ADD), SYNC)

        assert replies.of("CEZ").summary == "C E(57014) Z(I)"
        assert (replies.error.code, replies.error.detail["limit"]) == ("statement_timeout", 500)
        assert db.value("select count(*) from journal") == 0

    ESCAPES: dict[str, Conversation] = {  # noqa: RUF012
        "set": ["set statement_timeout = 0", SLEEP],
        "set local": ["begin; set local statement_timeout = 0", SLEEP],
        "computed name": ["select set_config('statement' || '_timeout', '0', false)", SLEEP],
        "do": ["do $$ begin execute 'set statement_timeout = 0'; end $$", SLEEP],
        "function call": [function_call(oids.SET_CONFIG, "statement_timeout", "0", "f"), SLEEP],
        "within one Query": [f"{DISARM}; {SLEEP}; reset statement_timeout"],
    }

    @pytest.mark.parametrize("name", ESCAPES)
    def test_it_cannot_be_lifted(self, client, name):
        assert play(client, self.ESCAPES[name]).error.sqlstate == "57014"

    def test_it_covers_a_whole_query_message(self, client):
        assert client.query("select pg_sleep(0.1);" * 100).error.sqlstate == "57014"

    def test_each_execute_of_a_pipeline_gets_its_own(self, client):
        replies = client.exchange(run("select pg_sleep(0.05)") * 15, SYNC)

        assert len(replies.succeeded().tags) == 15

    def test_time_between_statements_does_not_count(self, client):
        client.ok("begin")

        assert client.stays_silent(LIMIT_S * 1.5)
        assert client.value("select 1") == "1"

    def test_it_covers_planning(self, db, client):
        db.execute("""
            create function folded() returns int immutable language plpgsql as
            $$ begin perform pg_sleep(60); return 1; end $$""")
        client.ok(DISARM)

        assert client.exchange(parse("select folded()"), bind(), SYNC).summary == "1 E(57014) Z(I)"

    @pytest.mark.parametrize(
        "conversation",
        [[ADD], [run(ADD) + SYNC], ["begin", ADD, "commit"], [f"{ADD}; select 1"]],
        ids=["Query", "Sync", "commit", "implicit block"],
    )
    def test_it_covers_work_at_commit(self, db, client, conversation):
        at_commit(db, "begin perform pg_sleep(60); return null; end")

        replies = play(client, conversation)

        assert (replies.error.sqlstate, replies.status) == ("57014", "I")
        assert db.value("select count(*) from journal") == 0

    def test_it_covers_a_cursor_that_is_filled_at_commit(self, client):
        assert client.query(f"declare c cursor with hold for {SLEEP}").summary == "E(57014) Z(I)"

    def test_commit_that_outlives_the_cancel_is_reported_as_it_ended(self, db, client):
        at_commit(
            db, "begin perform pg_sleep(60); exception when query_canceled then return null; end"
        )

        replies = client.query(ADD)

        # A repeated cancel may yet stop the commit. The answer must be true either way.
        assert (replies.summary, db.value("select count(*) from journal")) in [
            ("C Z(I)", 1),
            ("E(57014) Z(I)", 0),
        ]

    def test_statement_that_swallows_the_cancel_still_fails(self, db, client):
        client.ok(DISARM)

        replies = client.query(f"""
            do $$ begin perform pg_sleep(60); exception when query_canceled then {ADD}; end $$""")

        assert replies.summary == "E(57014) Z(I)"
        assert db.value("select count(*) from journal") == 0

    def test_loop_that_swallows_every_cancel_loses_its_connection(self, db, client):
        # A timeout or a cancel signals the backend twice, and the second can land in the handler.
        body = "perform pg_sleep(60);"
        for _ in range(5):
            body = f"loop begin {body} exception when query_canceled then null; end; end loop;"

        replies = client.query(f"do $$ begin {body} end $$")

        assert replies.summary == "FATAL(57014)"
        db.wait_until_gone(client.pid)

    def test_copy_in_that_stalls_is_failed(self, db, client):
        client.send(query("copy journal from stdin"), copy_data("a\n"))

        assert client.read_until("Z").summary == "G E(57014) Z(I)"
        assert client.exchange(copy_data("b\n"), COPY_DONE, query("table journal")).summary == (
            "T C Z(I)"
        )

    def test_client_that_stops_reading_cannot_keep_its_locks(self, db, client):
        """Neither a cancel nor statement_timeout frees a backend that is blocked on writing."""
        db.execute(ADD)
        client.send(query("select repeat(note, 5000000) from journal, generate_series(1, 1000)"))
        client.read_until("T")

        db.wait_until_stopped(client.pid)
        assert not client.read_until("Z").tags


class TestIdleInTransactionTimeout:
    @pytest.fixture
    def client(self, serve):
        client = serve(idle_in_transaction_timeout=LIMIT, access="read-write").wire()
        client.ok(DISARM)
        return client

    @pytest.mark.parametrize(
        "last_words",
        [
            query(f"begin; {ADD}"),
            query(f"begin; {ADD}; savepoint a; select 1/0"),
            run(ADD) + FLUSH,
            run(ADD) + parse("values (1), (2)") + bind() + execute(rows=1) + FLUSH,
            query(f"begin; {ADD}") + query("commit")[:3],
        ],
        ids=["block", "aborted block", "no Sync", "suspended portal", "half a message"],
    )
    def test_open_transaction_is_ended(self, db, client, last_words):
        client.send(last_words)

        assert client.read_to_end()[-1].brief() == "FATAL(25P03)"
        db.wait_until_gone(client.pid)
        assert db.value("select count(*) from journal") == 0

    def test_idle_session_is_left_alone(self, client):
        client.ok("begin; commit")

        assert client.stays_silent(LIMIT_S * 1.5)
        assert client.value("select 1") == "1"

    def test_busy_transaction_is_left_alone(self, client):
        client.ok("begin")

        assert client.query(f"select pg_sleep({LIMIT_S * 1.5})").summary == "T D C Z(T)"


class TestTransactionTimeout:
    @pytest.fixture
    def client(self, serve):
        client = serve(transaction_timeout=LIMIT, access="read-write").wire()
        client.ok(DISARM)
        return client

    @pytest.mark.parametrize(
        "work",
        [
            query(f"begin; {ADD}"),
            query(f"begin; {ADD}") + query(SLEEP),
            query(f"begin; {ADD}") + query("select pg_sleep(0.1)") * 100 + query("commit"),
            run(ADD) + run("select pg_sleep(0.1)") * 100 + SYNC,
        ],
        ids=["idle", "one long statement", "many short ones", "pipeline"],
    )
    def test_long_transaction_is_ended_on_every_version(self, db, client, work):
        client.send(work)

        assert client.read_to_end().of("E").summary == "FATAL(25P04)"
        db.wait_until_gone(client.pid)
        assert db.value("select count(*) from journal") == 0

    @pytest.mark.parametrize("restart", ["commit; begin", "commit and chain"])
    def test_each_transaction_gets_its_own(self, client, restart):
        client.ok("begin")

        for _ in range(15):
            assert client.ok(f"select pg_sleep(0.05); {restart}").status == "T"


class TestLockTimeout:
    @pytest.fixture(autouse=True)
    def locked(self, db, schema):
        db.execute("""
            create function patient() returns bigint set lock_timeout = 0 language plpgsql as
            $$ begin return (select count(*) from journal); end $$""")
        db.wire().ok("begin; lock journal")

    def test_servers_own_error_arrives_unchanged(self, serve):
        replies = serve(lock_timeout="100ms").wire().query("table journal")

        assert replies.summary == "E(55P03) Z(I)"
        assert replies.error.message == "canceling statement due to lock timeout"

    def test_statement_timeout_is_its_backstop(self, serve):
        client = serve(lock_timeout="100ms", statement_timeout=LIMIT).wire()

        assert client.query("select patient()").error.sqlstate == "57014"
