"""max_rows_changed: a statement that changes too much is rolled back, whatever its tag says."""

import pytest

from harness.cluster import SUPERUSER
from harness.conversation import play
from harness.messages import COPY_DONE, SYNC, bind, copy_data, execute, parse, query, run

SCHEMA = """
create table account (id int primary key, balance int);
create table parted (id int) partition by range (id);
create table parted_all partition of parted default
"""
FRESH_DATA = """
truncate account, parted; insert into account select n, 0 from generate_series(1, 30) n
"""
STATE = "select sum(balance), count(*), (select count(*) from parted) from account"
UNTOUCHED = [(0, 30, 0)]


def writes(count, version):
    update = f"update account set balance = 1 where id <= {count}"
    values = ", ".join(f"({100 + n}, 0)" for n in range(count))
    lines = copy_data("".join(f"{100 + n}\t0\n" for n in range(count))) + COPY_DONE
    hidden = f"with done as ({update} returning id) select 1"
    # fmt: off
    statements = {
        "update": update,
        "delete": f"delete from account where id <= {count}",
        "insert values": f"insert into account values {values}",
        "insert select": f"insert into account select 100 + id, 0 from account limit {count}",
        "upsert": f"insert into account select id, 1 from account limit {count} "
                  "on conflict (id) do update set balance = 1",
        "merge": f"merge into account using generate_series(1, {count}) n on id = n "
                 "when matched then update set balance = 1",
        "writing CTE": hidden,
        "CTE and main statement": f"with done as ({update} and id > 1) "
                                  "delete from account where id = 30",
        "CTE on partitions": f"with done as (insert into parted select generate_series(1, {count}))"
                             " select 1",
        "explain analyze": f"explain analyze {update}",
        "copy to": f"copy ({update} returning id) to stdout",
    }
    if version < 15:
        del statements["merge"]
    return (
        {name: [sql] for name, sql in statements.items()}
        | {f"{name}, extended": [run(sql) + SYNC] for name, sql in statements.items()}
        | {
            "among others": [f"select 1; {update}; select 2"],
            "copy from": [query("copy account from stdin") + lines],
            "copy from, extended": [run("copy account from stdin") + lines + SYNC],
            "execute": [f"prepare p as {update}", "execute p"],
            "execute of a CTE": [f"prepare p as {hidden}", "execute p"],
            "execute of a Parse": [parse(update, "p") + SYNC, "execute p"],
            "Bind of a prepare": [f"prepare p as {update}", bind(statement="p") + execute() + SYNC],
            "explain analyze execute": [f"prepare p as {update}", "explain analyze execute p"],
            "suspended portal": [parse(f"{update} returning id") + bind() + execute(rows=2) + SYNC],
            "fetch from a portal": ["begin", parse(f"{update} returning id") + bind(portal="p")
                                    + SYNC, "fetch 1 p", "commit"],
        }
    )
    # fmt: on


@pytest.fixture
def client(db, serve):
    db.execute(f"{SCHEMA}; {FRESH_DATA}")
    limits = {"max_rows_changed": 10, "max_rows_inserted": 10, "max_rows_changed_per_hour": 1000}
    return serve(access="read-write", **limits).wire()


def test_one_row_too_many_is_rolled_back(db, client):
    for name, conversation in writes(11, db.version).items():
        replies = play(client, conversation)

        assert len(replies.errors) == 1, name
        detail = replies.error.detail
        assert (detail["code"], detail["limit"], detail["observed"]) == (
            ("rows_changed_limit", 10, 11)
        ), name
        assert (replies.status, db.rows(STATE)) == ("I", UNTOUCHED), name
        client.ok("deallocate all")


def test_exactly_the_limit_commits(db, client):
    for name, conversation in writes(10, db.version).items():
        assert not play(client, conversation).errors, name
        assert db.rows(STATE) != UNTOUCHED, name
        client.ok("deallocate all")
        db.execute(FRESH_DATA)


def test_each_statement_of_a_transaction_has_its_own_count(db, client):
    hidden = "with done as (update account set balance = balance + 1 where id <= 10) select 1"

    client.ok(f"begin; {hidden}; {hidden}; update account set balance = 0 where id > 20; commit")

    assert db.value("select sum(balance) from account") == 20


def test_trip_aborts_the_transaction_and_a_savepoint_recovers(db, client):
    client.ok("begin; delete from account where id = 1; savepoint a")

    assert client.query("delete from account").summary == "E(54000) Z(E)"
    client.ok("rollback to a; commit")

    assert db.value("select count(*) from account") == 29


def test_a_write_is_refused_where_the_server_does_not_keep_it(db, serve):
    db.execute(f"{SCHEMA}; {FRESH_DATA}")
    client = serve(access="read-write").as_role(SUPERUSER).wire(track_counts="off")

    error = client.query("with gone as (delete from account) select 1").error

    assert (error.code, db.rows(STATE)) == ("statement_denied", UNTOUCHED)
    assert "track_counts" in error.message
