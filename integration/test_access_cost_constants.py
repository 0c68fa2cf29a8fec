"""A session cannot get under max_cost by making the planner count in smaller units."""

import pytest

COSTLY = "select count(*) from generate_series(1, 1000000)"
CONSTANTS = ("cpu_tuple_cost", "cpu_operator_cost")
LISTED = f"from pg_settings where name in {CONSTANTS}"


@pytest.fixture
def proxy(serve):
    return serve(access="schema", max_cost=100)


def test_a_plain_change_is_refused(proxy):
    client = proxy.wire()

    for sql in ["set cpu_tuple_cost = 0", "select set_config('CPU_OPERATOR_COST', '0', true)"]:
        error = client.query(sql).error
        assert (error.code, "max_cost" in error.message) == ("statement_denied", True)
    client.ok("reset cpu_tuple_cost; set enable_seqscan = off; set work_mem = '8MB'")


def test_a_hidden_change_is_put_right(db, proxy):
    client = proxy.wire()

    for change in [
        f"select set_config(name, '0', false) {LISTED}",
        f"select set_config(name, '0', true) {LISTED}",
        f"update pg_settings set setting = '0' where name in {CONSTANTS}",
        f"do $$ begin perform set_config(name, '0', false) {LISTED}; end $$",
    ]:
        plan = db.wire().ok(f"{change}; explain {COSTLY}").rows[-1][0]
        assert "cost=0.00..0.00" in plan
        assert client.query(f"{change}; {COSTLY}").error.code == "cost_limit", change
        client.ok(change)
        assert client.query(COSTLY).error.code == "cost_limit", change


def test_a_change_at_login_is_refused(proxy):
    for parameter in [("CPU_Tuple_Cost", "0"), ("options", "-c cpu-tuple-cost=0")]:
        error = proxy.try_login(parameter).error
        assert (error.sqlstate, "max_cost" in error.message) == ("42501", True)
