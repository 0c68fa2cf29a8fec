"""A refusal behaves as a server error would, and no indirection gets a statement past it."""

import pytest

from harness import oids
from harness.conversation import transcript
from harness.messages import (
    FLUSH,
    SYNC,
    bind,
    close_statement,
    execute,
    function_call,
    parse,
    query,
    run,
)

SCHEMA = "create table account as select generate_series(1, 30) as id"
# The server would allow it, even in a read-only transaction.
REFUSED = "lock account"
DELETE = "delete from account where id = 1"


@pytest.fixture(autouse=True)
def account(db):
    db.execute(SCHEMA)


@pytest.fixture
def client(serve):
    return serve().wire()


class TestPlace:
    def test_in_a_pipeline(self, client):
        first, refused, last = run("select 1"), run(REFUSED), run("select 2")

        assert client.exchange(first, refused, last, SYNC).summary == "1 2 D C E(25006) Z(I)"
        assert client.exchange(first, SYNC, refused, SYNC, last, SYNC, ready=3).summary == (
            "1 2 D C Z(I) E(25006) Z(I) 1 2 D C Z(I)"
        )

    def test_between_parse_and_close(self, client):
        before = parse("select 1", "a") + close_statement("a")

        replies = client.exchange(before, parse(REFUSED, "r"), parse("select 2", "b"), SYNC)

        assert replies.summary == "1 3 E(25006) Z(I)"
        assert client.value("select count(*) from pg_prepared_statements") == "0"

    def test_it_comes_without_a_sync_and_the_rest_is_skipped(self, client):
        client.send(parse(REFUSED), FLUSH)
        assert client.read_until("E").summary == "E(25006)"

        assert client.exchange(bind(), query("select 1"), SYNC).summary == "Z(I)"

    def test_earlier_error_wins(self, client):
        assert client.exchange(run("select 1/0"), run(REFUSED), SYNC).error.sqlstate == "22012"

    def test_it_undoes_the_batch_before_it(self, db, serve):
        client = serve(access="read-write").wire()

        assert client.query(f"{DELETE}; truncate account").summary == "C E(42501) Z(I)"
        assert client.exchange(run(DELETE), run("truncate account"), SYNC).error.sqlstate == "42501"
        assert db.value("select count(*) from account") == 30

    def test_it_aborts_a_transaction(self, client):
        for send in (client.query, client.extended):
            client.ok("begin; savepoint a")
            assert send(REFUSED).summary == "E(25006) Z(E)"
            assert client.query("select 1").error.sqlstate == "25P02"
            assert client.query("rollback to a").status == "T"
            assert send(REFUSED).status == "E"
            assert client.query("commit").tags == ["ROLLBACK"]

    def test_function_call_gets_its_ready_for_query(self, client):
        assert client.exchange(function_call(oids.LO_CREAT, "-1")).summary == "E(25006) Z(I)"
        assert client.value("select count(*) from pg_largeobject_metadata") == "0"


def test_typo_gets_the_servers_error_and_no_refusal(db, client):
    typos = ["selct 1", "delete account", "select 'é'; drop tabel account", "select 'open"]
    conversation = [*typos, *(run(sql) + SYNC for sql in typos), "begin", typos[1], "rollback"]

    assert transcript(client, conversation) == transcript(db.wire(), conversation)


class TestExecute:
    def test_prepare_is_refused_as_its_body_is(self, client):
        assert client.query(f"prepare p as {DELETE}").error.code == "readonly_violation"
        assert client.query("execute p").error.sqlstate == "26000"

    def test_failed_prepare_does_not_replace_what_is_known(self, db, serve):
        client = serve(access="read-write", max_rows_changed=10).wire()
        client.ok("prepare p as delete from account")

        assert client.query("prepare p as select 1").error.sqlstate == "42P05"
        assert client.exchange(parse("select 1", "p"), SYNC).error.sqlstate == "42P05"

        assert client.query("execute p").error.code == "rows_changed_limit"

    def test_parsed_command_that_the_session_must_follow_is_sent_directly(self, serve):
        client = serve(access="unrestricted").wire()

        for sql in ("commit", "begin", "vacuum", "close all", "copy account from stdin"):
            client.exchange(parse(sql, "p"), SYNC).succeeded()
            assert "send it directly" in client.query("execute p").error.message, sql
            assert client.ok("explain execute p").rows, sql
            client.ok("deallocate p")

    def test_other_parsed_commands_run(self, client):
        client.exchange(parse("show lock_timeout", "p"), SYNC)

        assert client.value("execute p") == "5s"

    def test_statement_that_runs_itself_ends(self, client):
        client.exchange(parse("execute p", "p"), SYNC)

        assert client.query("execute p").error.code == "statement_denied"


def policy(**keys):
    return f"policies: {{default: {keys}}}"


class TestReload:
    def test_statements_prepared_before_it_are_judged_again(self, db, serve):
        proxy = serve(config=policy(access="schema"))
        client = proxy.wire()
        client.ok(f"prepare by_sql as {DELETE}")
        client.exchange(parse(DELETE, "by_parse"), parse("vacuum account", "vacuum"), SYNC)

        proxy.reload(policy(access="read-only"))

        for name in ("by_sql", "by_parse"):
            for replies in (
                client.query(f"execute {name}"),
                client.query(f"explain analyze execute {name}"),
                client.exchange(bind(statement=name), execute(), SYNC),
            ):
                assert replies.error.code == "readonly_violation"
            assert client.ok(f"explain execute {name}").rows
        assert client.exchange(bind(statement="vacuum"), execute(), SYNC).error.from_proxy
        assert client.value("show default_transaction_read_only") == "on"
        assert db.value("select count(*) from account") == 30

    def test_portal_and_cursor_opened_before_it_are_judged_again(self, db, serve):
        proxy = serve(config=policy(access="read-write"))
        client = proxy.wire()
        client.ok("begin; declare c cursor for select pg_sleep(0)")
        client.exchange(parse(DELETE), bind(portal="p"), SYNC).succeeded()

        proxy.reload(policy(access="read-only", deny_functions=["pg_sleep"]))

        client.ok("savepoint b")
        assert client.exchange(execute("p"), SYNC).error.code == "readonly_violation"
        client.ok("rollback to b")
        assert client.query("fetch c").error.code == "statement_denied"

    def test_looser_policy_takes_effect_and_survives_a_reset(self, serve):
        proxy = serve(config=policy(max_rows=10))
        client = proxy.wire()

        proxy.reload(policy(access="read-write", statement_timeout="1min"))

        for _ in ("before the reset", "after it"):
            assert client.value("show statement_timeout") == "1min"
            assert len(client.ok("update account set id = id returning id").rows) == 30
            client.ok("discard all")


class TestDialect:
    """Under the dialect in force each text holds a LOCK. Under the default it is one SELECT."""

    CASES = {  # noqa: RUF012
        "standard_conforming_strings": ("off", rb"select '\''; lock account; --'"),
        "client_encoding": ("SJIS", b"select E'\x95\\'; lock account; --'"),
    }

    @pytest.mark.parametrize("setting", CASES)
    def test_change_is_followed_even_before_the_server_reports_it(self, serve, setting):
        value, text = self.CASES[setting]
        change = f"set {setting} = '{value}'"
        proxy = serve()

        reported = proxy.wire().exchange(query(change), query(text), ready=2)
        unreported = proxy.wire().exchange(run(change), query(text))
        parsed = proxy.wire().exchange(run(change), run(text), SYNC)

        assert reported.error.code == unreported.error.code == "readonly_violation"
        assert parsed.error.sqlstate == "42601"

    def test_honest_text_behind_a_change_is_read_rightly(self, client):
        replies = client.exchange(
            run("set standard_conforming_strings = off"), run(r"select 'a\'; lock account'"), SYNC
        )

        assert replies.succeeded().rows == [("a'; lock account",)]

    def test_change_within_one_query_cannot_alter_how_the_rest_reads(self, client):
        replies = client.query(
            r"set standard_conforming_strings = off; select '\', '; lock account; --'"
        )

        assert replies.error.code == "statement_denied"
        assert "send that SET by itself" in replies.error.message
