"""psql, pg_dump, pg_restore and pgbench, each of the server's own version."""

import re

import pytest

from harness.queries import ITEMS, SHOP, many_tables

ROW_LIMIT = "pgtether: result exceeds max_rows (20)"

DESCRIBE = r"""
\d \d+ \dS \d customer \d+ customer \d+ product \d+ "order" \d+ event* \d+ sale \d+ revenue
\d customer_pkey \d product_id_seq \d address \d pg_class \dt+ \di+ \dv \dm \ds \dE \dP+ \dX
\df+ \dfS \daS \doS \dT+ \dTS \dD+ \dC \dn+ \du+ \dp \dpS \ddp \ddS \drds \dl \l \db \dx \dx+ \dy
\dA+ \dAc \dAf \dAo \dAp \dcS \dF+ english \dFd \dFp \dFt \dL+ \dOS \dRp \dRs \dew \des \det \deu
\dconfig+ *cost* \sf+ cheapest \sv sale
"""


def output(finished):
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def dump(target, *arguments):
    # These lines hold a random key.
    return re.sub(r"(?m)^\\(un)?restrict .*$", "", output(target.pg_dump(*arguments)))


def test_psql_describes_everything_under_a_low_max_rows(db, serve):
    db.execute(SHOP)
    commands = DESCRIBE.replace(" \\", "\n\\")
    if db.version < 16:
        commands = commands.replace("\\dpS", "\\dp pg_catalog.*")

    def described(target):
        return output(target.psql("-v", "ON_ERROR_STOP=1", stdin=commands))

    assert described(serve(max_rows=1)) == described(db)


@pytest.mark.parametrize("fetch_count", [0, 8])
def test_psql_shows_a_trip_and_carries_on(db, serve, fetch_count):
    db.execute(ITEMS)
    script = r"""
        select id from item order by id limit 20;
        select name from item;
        \echo '\n':LAST_ERROR_SQLSTATE
        select 'usable';
    """

    finished = serve(max_rows=20).psql("-v", f"FETCH_COUNT={fetch_count}", stdin=script)

    lines = [line for line in finished.stdout.splitlines() if line]
    assert lines[:20] == [str(n) for n in range(1, 21)]
    assert lines[-2:] == ["54000", "usable"]
    assert len(lines[20:-2]) <= (20 if fetch_count else 0)
    assert ROW_LIMIT in finished.stderr


def test_psql_copies_both_ways(db, serve, tmp_path):
    db.execute(ITEMS + "create table other (like item)")
    proxy, file = serve(max_rows=20, access="read-write"), tmp_path / "items.csv"

    output(proxy.psql("-c", rf"\copy (table item limit 20) to {file} csv header"))
    assert output(proxy.psql("-c", rf"\copy other from {file} csv header")) == "COPY 20\n"
    over = proxy.psql("-c", rf"\copy item to {file}")

    assert db.rows("table other") == db.rows("table item limit 20")
    assert over.returncode == 1 and ROW_LIMIT in over.stderr


def test_psql_imports_a_large_object_only_where_it_may_write(db, serve, tmp_path):
    original, copy = tmp_path / "original", tmp_path / "copy"
    original.write_bytes(bytes(range(256)) * 200)
    read_only = serve()

    refused = read_only.psql("-c", rf"\lo_import {original}")
    assert refused.returncode == 1 and "needs access level read-write" in refused.stderr
    assert db.rows("table pg_largeobject_metadata") == []

    output(serve(access="read-write").psql("-c", rf"\lo_import {original}"))
    oid = db.value("select oid from pg_largeobject_metadata")
    output(read_only.psql("-c", rf"\lo_export {oid} {copy}"))
    assert copy.read_bytes() == original.read_bytes()


def test_dump_is_the_same_as_directly(db, serve):
    db.execute(SHOP)
    proxy = serve()

    for arguments in [(), ("--create", "--column-inserts")]:
        assert dump(proxy, *arguments) == dump(db, *arguments)


def test_dump_of_400_tables_needs_no_higher_max_rows(db, serve):
    db.execute(many_tables(400))

    assert dump(serve(max_rows=20), "--schema-only") == dump(db, "--schema-only")


@pytest.mark.parametrize(
    ("budget", "arguments"),
    [
        ({"max_rows": 99}, ()),
        ({"max_rows": 99}, ("--inserts",)),
        ({"max_catalog_rows": 99}, ()),
        ({"max_bytes": "1kB"}, ()),
    ],
    ids=["copy", "inserts", "catalog", "bytes"],
)
def test_dump_fails_at_a_cap(db, serve, budget, arguments):
    db.execute(ITEMS)

    finished = serve(**budget).pg_dump(*arguments)

    assert finished.returncode != 0
    assert f"exceeds {next(iter(budget))}" in finished.stderr
    assert "dump complete" not in finished.stdout


def test_parallel_dump_and_restore_bring_everything_back(db, serve, tmp_path):
    db.execute(SHOP)
    before, archive = dump(db), tmp_path / "archive"
    output(serve().pg_dump("--jobs=2", "--format=directory", f"--file={archive}"))
    db.cluster.empty_database(db.cleanup)
    restore = [db.programs / "pg_restore", "--jobs=2", "--exit-on-error", "--dbname=shop", archive]

    assert "needs access level schema" in serve(access="read-write").run(*restore).stderr
    output(serve(access="schema").run(*restore))

    assert dump(db) == before


def test_pgbench(db, serve):
    pgbench = db.programs / "pgbench"
    brief = [pgbench, "--no-vacuum", "--client=2", "--transactions=20"]
    read_only, read_write = serve(max_rows=20), serve(access="read-write")

    output(serve(access="schema", max_rows_changed=100_000).run(pgbench, "--initialize"))
    for protocol in ["simple", "extended", "prepared"]:
        assert "40/40" in output(read_only.run(*brief, "--select-only", "--protocol", protocol))
        assert "40/40" in output(read_write.run(*brief, "--protocol", protocol))
    over = read_only.run(*brief, "--file=-", stdin="table pgbench_accounts")

    assert db.rows("select count(*), sum(delta) from pgbench_history") == db.rows(
        "select 120, sum(abalance) from pgbench_accounts"
    )
    assert over.returncode != 0 and ROW_LIMIT in over.stderr
