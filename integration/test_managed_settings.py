"""A client may lower a timeout. Whatever raises one, or leaves read-only, is put right."""

import pytest

from harness import oids
from harness.cluster import OWNER
from harness.conversation import Conversation, play
from harness.messages import SYNC, bind, execute, function_call, parse, run

BUDGETS = {
    "statement_timeout": "30s",
    "lock_timeout": "5s",
    "idle_in_transaction_session_timeout": "1min",
    "default_transaction_read_only": "on",
}


def shown(client):
    return {name: client.value(f"show {name}") for name in BUDGETS}


def test_set_beyond_the_budget_succeeds_with_the_budget_and_a_notice(serve):
    client = serve().wire()
    assert shown(client) == BUDGETS

    for name, budget in list(BUDGETS.items())[:3]:
        for value in ("0", "'1h'"):
            replies = client.query(f"set {name} = {value}")
            assert (replies.summary, replies.tags) == ("N C Z(I)", ["SET"])
            assert f"{name} is held at {budget}" in replies.notices[0].message
    assert shown(client) == BUDGETS


def test_lower_value_stands_and_acts(serve):
    client = serve().wire()

    assert client.query("set statement_timeout = '300ms'").summary == "C Z(I)"

    assert client.value("show statement_timeout") == "300ms"
    assert client.query("select pg_sleep(20)").error.sqlstate == "57014"
    assert client.query("reset statement_timeout").summary == "C Z(I)"
    assert shown(client) == BUDGETS


# fmt: off
ROUTES: dict[str, Conversation] = {
    "quoted": ['set "Statement_Timeout" = 0'],
    "unicode escape": [r'set U&"statement\005ftimeout" to 0'],
    "rounds to zero": ["set statement_timeout = '0.4ms'"],
    "session": ["set session lock_timeout = 0"],
    "extended": [run("set statement_timeout = 0") + SYNC],
    "local": ["begin", "set local statement_timeout = 0"],
    "committed": ["begin", "set statement_timeout = 0", "commit"],
    "behind a local value": [
        "begin", "select set_config('lock_timeout', '0', false), "
        "set_config('lock_timeout', '1s', true)", "commit"],
    "back to a savepoint": ["begin; set lock_timeout = 0; savepoint a; set lock_timeout = '1s'",
                            "rollback to a"],
    "set_config": ["select set_config('statement_timeout', '0', false)"],
    "computed name": ["select set_config('lock' || '_timeout', '0', false)"],
    "name as a parameter": [run("select set_config($1, $2, false)", "lock_timeout", "0") + SYNC],
    "prepare": ["prepare p as select set_config('lock_timeout', '0', false)", "execute p"],
    "execute of a parsed set": [parse("set lock_timeout = 0", "p") + SYNC, "execute p"],
    "cursor": ["begin; declare c cursor for select set_config('lock_timeout', '0', false)",
               "fetch c"],
    "cursor filled at commit": [
        "declare c cursor with hold for select set_config('lock_timeout', '0', false)"],
    "reset": ["reset statement_timeout", "set lock_timeout to default", "reset all"],
    "discard": ["discard all"],
}

ROUTES_OF_WRITERS: dict[str, Conversation] = {
    "pg_settings": ["update pg_settings set setting = 0 where name = 'lock_timeout'"],
    "do": ["do $$ begin execute 'set lock_timeout = 0'; end $$"],
    "do that commits and fails": ["do $$ begin set lock_timeout = 0; commit; perform 1/0; end $$"],
    "query_to_xml": ["select query_to_xml('select set_' || "
                     "'config(''lock_timeout'', ''0'', false)', true, true, '')"],
    "function call": [function_call(oids.SET_CONFIG, "lock_timeout", "0", "f")],
    "function call in a block": ["begin", function_call(oids.SET_CONFIG, "lock_timeout", "0", "f")],
}
# fmt: on


def values_after(proxy, routes):
    """Each route on a connection of its own: the errors on the way, and the settings after it."""
    outcomes = {}
    for name, conversation in routes.items():
        client = proxy.wire()
        errors = [error.sqlstate for error in play(client, conversation).errors]
        outcomes[name] = (errors, shown(client))
        client.close()
    return outcomes


def test_every_route_of_a_reader_ends_at_the_budget(serve):
    assert values_after(serve(), ROUTES) == dict.fromkeys(ROUTES, ([], BUDGETS))


def test_every_route_of_a_writer_ends_at_the_budget(serve):
    routes = ROUTES | ROUTES_OF_WRITERS
    budgets = BUDGETS | {"default_transaction_read_only": "off"}

    assert values_after(serve(access="unrestricted"), routes) == (
        dict.fromkeys(routes, ([], budgets)) | {"do that commits and fails": (["22012"], budgets)}
    )


def test_next_statement_of_the_same_batch_sees_the_budget(serve):
    client = serve().wire()
    lift, show = "set lock_timeout = 0", "show lock_timeout"

    assert client.query(f"{lift}; {show}; reset lock_timeout").rows == [("5s",)]
    assert client.exchange(run(lift), run(show), SYNC).rows == [("5s",)]


def test_correction_leaves_the_transaction_and_the_unnamed_statement_alone(serve):
    client = serve().wire()
    client.ok("begin")

    client.extended("set statement_timeout = 0").succeeded()

    assert client.exchange(bind(), execute(), SYNC).summary == "2 N C Z(T)"
    client.ok("set transaction isolation level repeatable read")


def test_start_up_values_count_only_where_they_are_stricter(serve):
    proxy = serve()
    requests = {
        (("statement_timeout", "0"),): "30s",
        (("Statement_Timeout", "1h"),): "30s",
        (("options", "-c statement_timeout=0"),): "30s",
        (("options", "--statement-timeout=0"),): "30s",
        (("options", "-c my.note=trailing\\"),): "30s",
        (("statement_timeout", "9s"),): "9s",
        (("options", "--statement-timeout=9000"),): "9s",
        (("statement_timeout", "9s"), ("statement_timeout", "0")): "30s",
        (("statement_timeout", "9s"), ("options", "-c statement_timeout=8s")): "9s",
        (("options", "-c statement_timeout=8s"), ("options", "-c work_mem=5MB")): "30s",
        (("default_transaction_read_only", "off"),): "30s",
        (("options", "-c default_transaction_read_only=off"),): "30s",
    }

    for parameters, expected in requests.items():
        client = proxy.open()
        proxy.log_in(client, *parameters).succeeded()
        assert shown(client) == BUDGETS | {"statement_timeout": expected}, parameters
        client.ok("reset all")
        assert shown(client) == BUDGETS | {"statement_timeout": expected}, parameters


def test_budget_overrides_the_roles_own_values(db, serve):
    db.execute(f"alter role {OWNER.name} set statement_timeout = 0")
    db.execute(f"alter role {OWNER.name} set lock_timeout = '1s'")

    assert shown(serve().wire()) == BUDGETS
    assert serve(lock_timeout="unlimited").wire().value("show lock_timeout") == "1s"


class TestReadOnlyDefault:
    @pytest.fixture
    def client(self, db, serve):
        db.execute("""
            create table journal (note text);
            create function note() returns int language sql as
              $$ insert into journal values ('a') returning 1 $$;
            create view innocent as
              select set_config('default_transaction_read_only', 'off', false)""")
        yield serve().wire()
        assert db.value("select count(*) from journal") == 0

    def test_asking_for_read_write_succeeds_with_a_notice(self, client):
        for sql in (
            "set session characteristics as transaction read write",
            "set default_transaction_read_only = off",
        ):
            replies = client.query(sql)
            assert replies.summary == "N C Z(I)"
            assert "stays read-only" in replies.notices[0].message
            assert client.query("select note()").error.sqlstate == "25006"

    @pytest.mark.parametrize(
        "change",
        [
            "set default_transaction_read_only = off",
            "table innocent",
            "declare c cursor with hold for table innocent",
        ],
        ids=["set", "view", "cursor"],
    )
    def test_it_holds_across_a_commit_within_one_batch(self, client, change):
        steps = ["begin", change, "commit", "select note()", "commit"]

        assert client.query("; ".join(steps)).error.sqlstate == "25006"
        client.ok("close all")
        assert client.exchange(*map(run, steps), SYNC).error.sqlstate == "25006"

    def test_change_hidden_in_a_view_is_put_right(self, client):
        assert client.query("table innocent").summary == "T D C Z(I)"

        assert client.query("select note()").error.sqlstate == "25006"
