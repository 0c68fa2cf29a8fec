"""What every build and package must do. The scripts that check those run this file."""

import pytest

from harness.cluster import OWNER

pytestmark = pytest.mark.one_server


def test_serve_stops_a_runaway_query(serve):
    proxy = serve()

    assert proxy.psql("-c", "select 6 * 7").stdout == "42\n"
    assert "max_rows (10000)" in proxy.psql("-c", "select generate_series(1, 1e9)").stderr


def test_exec_rolls_back_a_delete_without_where(db, pgtether):
    db.execute("create table orders as select generate_series(1, 5000) as id")
    assert pgtether("init", "--upstream", db.url, "--access", "read-write").returncode == 0
    psql = [db.programs / "psql", "-Xc", "delete from orders"]

    run = pgtether("exec", "--config", "pgtether.yaml", "--", *psql, PGPASSWORD=OWNER.password)

    assert run.returncode == 1
    assert "max_rows_changed (1000)" in run.stderr
    assert "trips: rows_changed_limit x1" in run.stderr
    assert db.value("select count(*) from orders") == 5000
