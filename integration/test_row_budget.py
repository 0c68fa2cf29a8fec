"""max_rows, over every way in which rows can leave the server."""

import pytest

from harness.messages import SYNC, bind, close_portal, execute, parse, run


def numbers(count):
    return f"select generate_series(1, {count})"


@pytest.fixture
def client(serve):
    return serve(max_rows=10).wire()


def test_exactly_max_rows_succeed_and_one_more_trips(client):
    assert client.query(numbers(10)).summary == "T D*10 C Z(I)"
    assert client.query(numbers(11)).summary == "T D*10 E(54000) Z(I)"
    assert client.extended(numbers(10)).summary == "1 2 D*10 C Z(I)"
    assert client.extended(numbers(11)).summary == "1 2 D*10 E(54000) Z(I)"


def test_default_is_ten_thousand(serve):
    assert serve().wire().query(numbers(10_001)).summary == "T D*10000 E(54000) Z(I)"


def test_error_says_what_happened_and_what_to_do(client):
    error = client.query(numbers(11)).error

    assert error.message == (
        "pgtether: result exceeds max_rows (10); add a LIMIT or aggregate in SQL"
    )
    assert error.fields["H"] == "Any rows received are not the whole result."
    assert (error.fields["S"], error.fields["V"]) == ("ERROR", "ERROR")
    detail = error.detail
    assert detail.pop("trace_id") != client.query(numbers(11)).error.detail["trace_id"]
    assert detail == {"code": "row_limit", "limit": 10, "observed": 11, "policy": "default"}


def test_trip_is_logged_once(serve):
    proxy = serve(max_rows=10)

    proxy.wire().query(numbers(100))

    proxy.wait_for_log("row_limit")
    assert len(proxy.log_lines("row_limit")) == 1


def test_zero_is_a_real_limit(serve):
    client = serve(max_rows=0).wire()

    assert client.query(numbers(0)).summary == "T C Z(I)"
    assert client.query(numbers(1)).summary == "T E(54000) Z(I)"


def test_unlimited_switches_it_off(serve):
    client = serve(max_rows="unlimited").wire()

    assert client.query(numbers(20_000)).summary == "T D*20000 C Z(I)"


def test_each_statement_has_its_own_count(client):
    assert client.query(f"{numbers(10)}; {numbers(10)}").summary == "T D*10 C T D*10 C Z(I)"
    assert client.exchange(run(numbers(10)), bind(), execute(), SYNC).summary == (
        "1 2 D*10 C 2 D*10 C Z(I)"
    )


def test_endless_result_stops_the_backend(db, client):
    assert client.query(numbers(10**12)).summary == "T D*10 E(54000) Z(I)"

    db.wait_for_backend(client.pid, "state = 'idle'")
    assert client.value("select 'still here'") == "still here"


@pytest.mark.parametrize(
    "options", ["format text", "format csv", "format csv, header", "format binary"]
)
def test_copy_counts_rows_and_not_headers_or_trailers(client, options):
    def copy(count):
        rows = f"select E'two\\nlines' from generate_series(1, {count})"
        return client.query(f"copy ({rows}) to stdout ({options})")

    assert copy(10).succeeded().tags == ["COPY 10"]
    over = copy(11)
    assert over.without("d").summary == "H E(54000) Z(I)"
    assert over.error.code == "row_limit"


class TestPortals:
    def test_count_follows_the_portal_across_executes(self, client):
        replies = client.exchange(parse(numbers(100)), bind(), execute(rows=4) * 4, SYNC)

        assert replies.summary == "1 2 D*4 s D*4 s D*2 E(54000) Z(I)"

    def test_count_follows_the_portal_across_syncs(self, client):
        client.ok("begin")
        client.exchange(parse(numbers(100)), bind(portal="p"), SYNC)

        assert client.exchange(execute("p", 6), SYNC).summary == "D*6 s Z(T)"
        assert client.exchange(execute("p", 6), SYNC).summary == "D*4 E(54000) Z(E)"

    def test_interleaved_portals_count_apart(self, client):
        client.send(parse(numbers(10)), bind(portal="a"), bind(portal="b"))

        replies = client.exchange(
            execute("a", 6), execute("b", 6), execute("a"), execute("b"), SYNC
        )

        assert replies.summary == "1 2*2 D*6 s D*6 s D*4 C D*4 C Z(I)"

    def test_name_used_again_starts_again(self, client):
        once = bind(portal="p") + execute("p") + close_portal("p")

        assert len(client.exchange(parse(numbers(10)), once, once, SYNC).succeeded().rows) == 20

    def test_fetch_shares_the_count_of_a_bound_portal(self, client):
        client.ok("begin")
        client.exchange(parse(numbers(100)), bind(portal="p"), execute("p", 6), SYNC)

        assert client.query("fetch 6 p").summary == "T D*4 E(54000) Z(E)"


class TestCursors:
    @pytest.mark.parametrize(
        "fetch", ["fetch 6 c", "FETCH FORWARD 6 FROM C", 'fetch 6 in "c"', 'fetch 6 U&"\\0063"']
    )
    def test_count_follows_the_cursor_however_it_is_spelt(self, client, fetch):
        client.ok(f"begin; declare c cursor for {numbers(100)}; fetch 6 c")

        assert client.query(fetch).summary == "T D*4 E(54000) Z(E)"

    def test_count_follows_a_name_that_the_server_truncates(self, client):
        name = "c" * 63
        client.ok(f"begin; declare {name} cursor for {numbers(100)}; fetch 6 {name}")

        assert client.query(f"fetch 6 {name}x").without("N").summary == "T D*4 E(54000) Z(E)"

    def test_prepared_fetch_counts(self, client):
        client.ok(f"begin; declare c cursor for {numbers(100)}")
        client.exchange(parse("fetch 6 c", "more"), SYNC)
        fetch = bind(statement="more") + execute() + SYNC

        assert client.exchange(fetch).summary == "2 D*6 C Z(T)"
        assert client.exchange(fetch).summary == "2 D*4 E(54000) Z(E)"

    def test_execute_shares_the_count_of_a_declared_cursor(self, client):
        client.ok(f"begin; declare c cursor for {numbers(100)}; fetch 6 c")

        assert client.exchange(execute("c", 6), SYNC).summary == "D*4 E(54000) Z(E)"

    def test_cursor_opened_by_a_function_counts(self, db, client):
        db.execute(f"""
            create function opened(c refcursor) returns refcursor language plpgsql as
            $$ begin open c for {numbers(100)}; return c; end $$""")
        client.ok("begin; select opened('c'); fetch 6 c")

        assert client.query("fetch 6 c").summary == "T D*4 E(54000) Z(E)"

    def test_held_cursor_counts_across_transactions_and_stays_tripped(self, client):
        client.ok(f"declare c cursor with hold for {numbers(100)}")

        assert client.query("fetch 6 c").summary == "T D*6 C Z(I)"
        assert client.query("fetch 6 c").summary == "T D*4 E(54000) Z(I)"
        again = client.query("fetch 1 c")
        assert again.errors
        assert not again.rows

    def test_savepoint_does_not_revive_a_cursor_that_tripped(self, client):
        client.ok(f"begin; declare c cursor for {numbers(12)}; savepoint a")
        assert client.query("fetch all c").error.code == "row_limit"
        client.ok("rollback to a")

        # The server has no rows left, so a success here would say that ten were all.
        assert client.query("fetch all c").errors

    @pytest.mark.parametrize("attempt", ["declare c cursor for select 1", "select 1/0; close c"])
    def test_statement_that_fails_does_not_reset_the_count(self, client, attempt):
        client.ok(f"begin; declare c cursor for {numbers(100)}; fetch 6 c; savepoint a")
        assert client.query(attempt).errors
        client.ok("rollback to a")

        assert client.query("fetch 6 c").summary == "T D*4 E(54000) Z(E)"

    @pytest.mark.parametrize("end", ["close c", "close all", "commit; begin", "rollback; begin"])
    def test_name_used_again_starts_again(self, client, end):
        read_ten = f"declare c cursor for {numbers(10)}; fetch all c"
        client.ok(f"begin; {read_ten}")
        client.ok(end)

        assert len(client.ok(read_ten).rows) == 10

    def test_move_sends_no_rows_and_costs_none(self, client):
        client.ok(f"begin; declare c cursor for {numbers(100)}; move 90 c")

        assert client.query("fetch all c").summary == "T D*10 C Z(T)"


class TestCatalogRows:
    CATALOG = "select oid from pg_catalog.pg_proc"

    @pytest.fixture
    def client(self, serve):
        return serve(max_rows=10, max_catalog_rows=100).wire()

    def test_it_takes_the_place_of_max_rows(self, client):
        assert client.query(f"{self.CATALOG} limit 100").summary == "T D*100 C Z(I)"

        replies = client.extended(self.CATALOG)

        assert replies.summary == "1 2 D*100 E(54000) Z(I)"
        assert "max_catalog_rows (100)" in replies.error.message

    def test_it_follows_prepared_statements_cursors_and_copy(self, client):
        client.ok(f"begin; prepare p as {self.CATALOG} limit 100")
        client.ok(f"declare c cursor for {self.CATALOG}")

        assert len(client.ok("execute p").rows) == 100
        assert client.ok(f"copy ({self.CATALOG} limit 100) to stdout").tags == ["COPY 100"]
        assert client.query("fetch 60 c; fetch 60 c").summary == "T D*60 C T D*40 E(54000) Z(E)"

    def test_users_rows_do_not_pass_for_catalog_rows(self, db, client):
        db.execute(f"create table secret as {numbers(50)}")

        for sql in (
            "select s.* from secret s, pg_catalog.pg_am",
            f"{self.CATALOG} limit 50; table secret",
            "select generate_series(1, 5000) from pg_catalog.pg_am",
        ):
            assert "max_rows (10)" in client.query(sql).error.message, sql
