"""max_bytes, over every message that can carry data."""

import pytest

from harness import oids
from harness.messages import SYNC, bind, execute, function_call, parse

# A DataRow has 11 bytes besides its one value.
ROW_SIZE = 1000
BUDGET = 10 * ROW_SIZE


def rows(count, size=ROW_SIZE):
    return f"select repeat('x', {size - 11}) from generate_series(1, {count})"


def size_of(replies):
    return sum(reply.size for reply in replies)


@pytest.fixture
def client(serve):
    return serve(max_bytes=BUDGET).wire()


def test_exactly_max_bytes_succeed(client):
    assert client.query(rows(10)).summary == "T D*10 C Z(I)"
    assert client.query(rows(1, BUDGET)).summary == "T D C Z(I)"


def test_row_that_would_cross_the_budget_is_never_started(client):
    replies = client.query(rows(10, ROW_SIZE + 1))

    assert replies.summary == "T D*9 E(54000) Z(I)"
    assert (replies.error.code, replies.error.detail["limit"]) == ("byte_limit", BUDGET)
    assert "max_bytes" in replies.error.message


def test_first_row_too_wide_is_not_mistaken_for_no_rows(client):
    replies = client.query(rows(1, BUDGET + 1))

    assert replies.summary == "T E(54000) Z(I)"
    assert replies.error.code == "row_too_wide"
    assert "exist" in replies.error.text


def test_default_is_sixteen_megabytes(serve):
    assert serve().wire().query(rows(17, 1 << 20)).summary == "T D*16 E(54000) Z(I)"


def test_descriptions_and_tags_do_not_count(serve):
    client = serve(max_bytes=0).wire()

    assert client.query("select 1 as a_long_column_name limit 0").summary == "T C Z(I)"
    assert client.query("set application_name = 'report'").summary == "C S Z(I)"


def test_each_statement_has_its_own_count(client):
    assert client.query(f"{rows(10)}; {rows(10)}").summary == "T D*10 C T D*10 C Z(I)"


def test_count_follows_a_portal(client):
    replies = client.exchange(parse(rows(100)), bind(), execute(rows=6) * 2, SYNC)

    assert replies.summary == "1 2 D*6 s D*4 E(54000) Z(I)"


def test_count_follows_a_cursor(client):
    client.ok(f"begin; declare c cursor for {rows(100)}; fetch 6 c")

    assert client.query("fetch 6 c").summary == "T D*4 E(54000) Z(E)"


def test_copy_counts(client):
    replies = client.query(f"copy ({rows(100)}) to stdout")

    assert replies.summary == "H d*10 E(54000) Z(I)"
    assert replies.error.code == "byte_limit"


def test_write_that_returns_too_much_is_rolled_back(db, serve):
    db.execute("create table page as select repeat('x', 100000) as body")
    client = serve(max_bytes=BUDGET, access="read-write").wire()

    assert client.query("delete from page returning body").error.code == "row_too_wide"
    assert db.value("select count(*) from page") == 1


@pytest.mark.parametrize(("count", "length"), [(1, 1_000_000), (1000, 1000)])
def test_notices_count(db, client, count, length):
    db.execute("""
        create function shout(count int, length int) returns void language plpgsql as $$
        begin
          for n in 1..count loop raise notice '%', repeat('x', length); end loop;
        end $$""")

    replies = client.query(f"select shout({count}, {length})")

    assert replies.error.code == "byte_limit"
    assert size_of(replies.of("N")) <= BUDGET


def test_notices_roll_back_a_write_that_returns_no_rows(db, serve):
    db.execute("""
        create table journal (note text);
        create function shout() returns trigger language plpgsql as
        $$ begin raise notice '%', repeat('x', 100000); return new; end $$;
        create trigger shout before insert on journal for each row execute function shout()""")
    client = serve(max_bytes=BUDGET, access="read-write").wire()

    assert client.query("insert into journal values ('a')").error.code == "byte_limit"
    assert db.value("select count(*) from journal") == 0


def test_oversized_error_is_shortened_and_keeps_its_sqlstate(client):
    replies = client.query("select repeat('é', 1000000)::int")

    assert replies.summary == "E(22P02) Z(I)"
    assert replies.error.message.startswith("invalid input syntax for type integer")
    assert size_of(replies) < 2 * BUDGET
    assert "\\x" not in replies.error.message, "a character was cut in two"


def test_ordinary_error_is_unchanged_when_the_budget_is_spent(db, client):
    sql = f"select repeat('x', {ROW_SIZE - 11} + 0 / (11 - n)) from generate_series(1, 11) n"

    assert client.query(sql) == db.wire().query(sql)


def test_function_result_counts(db, client):
    db.execute("select lo_from_bytea(7000, repeat('x', 100000)::bytea)")
    client.ok("begin")
    client.exchange(function_call(oids.LO_OPEN, "7000", oids.INV_READ)).succeeded()

    assert client.exchange(function_call(oids.LOREAD, "0", "100")).summary == "V Z(T)"
    assert client.exchange(function_call(oids.LOREAD, "0", "50000")).summary == "E(54000) Z(E)"


def test_own_notifications_beyond_the_budget_are_dropped_with_a_warning(serve):
    client = serve(max_bytes=BUDGET, access="read-write").wire()
    client.ok("listen news")

    replies = client.query(
        "select count(pg_notify('news', n || repeat('x', 3000))) from generate_series(1, 9) n"
    )

    assert replies.summary == "T D C A*3 N Z(I)"
    assert "committed" in replies.notices[0].message
