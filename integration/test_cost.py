"""max_cost: the statement is planned first, and refused before it runs."""

import pytest

from harness.conversation import play
from harness.messages import SYNC, bind, execute, parse, run

SCHEMA = """
create table big as select n as id, 0 as balance from generate_series(1, 20000) n;
alter table big add primary key (id);
analyze big;
create sequence touched
"""
COSTLY = "select max(nextval('touched')) from big"
LIMIT = 100


@pytest.fixture
def client(db, serve):
    db.execute(SCHEMA)
    return serve(access="schema", max_cost=LIMIT).wire()


def test_error_gives_the_estimate_and_the_limit(db, client):
    estimate = db.value(f"explain (format json) {COSTLY}")[0]["Plan"]["Total Cost"]

    replies = client.query(COSTLY)

    assert replies.summary == "E(54000) Z(I)"
    detail = replies.error.detail
    assert (detail["code"], detail["limit"]) == ("cost_limit", LIMIT)
    assert 0 <= detail["observed"] - estimate < 1
    assert f"{detail['observed']} exceeds max_cost ({LIMIT})" in replies.error.message


def test_nothing_of_a_costly_statement_runs(db, client):
    statements = [
        COSTLY,
        "update big set balance = nextval('touched')",
        "copy big to stdout",
        f"copy ({COSTLY}) to stdout",
        f"explain analyze {COSTLY}",
        f"create table copied as {COSTLY}",
        f"declare c cursor with hold for {COSTLY}",
        "execute p",
        "explain analyze execute p",
        'select (select max(nextval(\'touched\')) from big) as """Total Cost"": 1"',
    ]
    client.ok(f"prepare p as {COSTLY}")

    for sql in statements:
        for step in (sql, run(sql) + SYNC, f"select 1; {sql}"):
            assert [error.code for error in play(client, [step]).errors] == ["cost_limit"], step
    assert db.value("select is_called from touched") is False


def test_plain_explain_is_free(client):
    client.ok(f"prepare p as {COSTLY}")

    assert client.ok(f"explain {COSTLY}").rows == client.ok("explain execute p").rows


def test_bound_parameters_decide(client):
    client.exchange(parse("select count(*) from big where id <= $1", "p"), SYNC)

    def up_to(value):
        return client.exchange(bind(value, statement="p"), execute(), SYNC)

    assert up_to("5").rows == [("5",)]
    assert up_to("20000").error.code == "cost_limit"
    assert up_to("6").rows == [("6",)]


def test_plan_is_made_in_the_clients_own_transaction(client):
    client.ok("begin; create temp table big (id int primary key); insert into big values (1)")

    assert client.value("select count(*) from big") == "1"
    assert client.query("select count(*) from public.big").summary == "E(54000) Z(E)"


def test_check_has_no_side_effect(client):
    assert client.value("select nextval('touched')") == "1"
    assert client.extended("select nextval('touched')").rows == [("2",)]


def test_refused_portal_cannot_be_run_after_a_rollback(db, client):
    client.ok("begin; savepoint a")
    assert client.exchange(parse(COSTLY), bind(portal="p"), SYNC).error.code == "cost_limit"
    client.ok("rollback to a")

    assert client.exchange(execute("p"), SYNC).errors
    assert db.value("select is_called from touched") is False


def test_execute_cannot_hide_the_plan(db, client):
    client.ok(f"prepare costly as {COSTLY}")

    for sql in (f"copy ({COSTLY}) to stdout", f"explain analyze {COSTLY}", "execute costly"):
        client.exchange(parse(sql, "p"), SYNC).succeeded()
        assert client.query("execute p").error.code in ("statement_denied", "cost_limit"), sql
        client.ok("deallocate p")
    assert db.value("select is_called from touched") is False
