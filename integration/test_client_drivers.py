"""Drivers and ORMs: ordinary work succeeds, a trip is error 54000, and the connection lives on."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg
import psycopg
import psycopg2
import psycopg2.extras
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations

from harness.queries import ITEMS, SHOP, many_tables

CLIENTS = Path(__file__).parent / "clients"
JDBC_DRIVER = "/usr/share/java/postgresql.jar"

UPDATE_ALL = "update item set name = 'changed' returning id"


@pytest.fixture
def at(db, serve):
    """Starts a proxy at an access level. A trip in any test must leave the items as they were."""
    db.execute(ITEMS)
    yield lambda access: serve(access=access, max_rows=20)
    assert db.value("select count(*) from item where name = 'item ' || id") == 100


def psycopg_trips():
    return pytest.raises(psycopg.errors.lookup("54000"), match="max_rows")


def test_psycopg_queries_and_cursors(at):
    connection = at("read-only").connect(autocommit=False)

    # Often enough for the driver to prepare it.
    for n in range(1, 9):
        found = connection.execute("select name from item where id = %s", [n], binary=True)
        assert found.fetchall() == [(f"item {n}",)]
    with psycopg_trips():
        connection.execute("table item")
    connection.rollback()

    streamed, fetched = [], []
    with psycopg_trips():
        streamed.extend(connection.cursor().stream("table item"))
    connection.rollback()
    with psycopg_trips(), connection.cursor("named") as cursor:
        cursor.itersize = 8
        fetched.extend(cursor.execute("table item"))
    connection.rollback()

    assert (len(streamed), len(fetched)) == (20, 16)
    assert connection.execute("select count(*) from item").fetchone() == (100,)


def test_psycopg_pipeline_and_copy(at):
    connection = at("read-write").connect()
    cursor = connection.cursor()

    with connection.pipeline():
        cursor.executemany("insert into item values (%s)", [(n,) for n in range(101, 151)])
    with psycopg_trips(), connection.pipeline():
        connection.execute("insert into item values (151)")
        connection.execute(UPDATE_ALL)
        connection.execute("insert into item values (152)")
    with cursor.copy("copy item (id) from stdin") as copy:
        copy.write_row([153])
    with psycopg_trips(), cursor.copy("copy item to stdout") as copy:
        list(copy)

    with cursor.copy("copy (select id from item where id >= 150 order by 1) to stdout") as copy:
        assert list(copy.rows()) == [("150",), ("153",)]


def test_psycopg_cancels(db, at):
    connection = at("read-only").connect()
    (pid,) = connection.execute("select pg_backend_pid()").fetchone()

    with ThreadPoolExecutor() as threads:
        sleeping = threads.submit(connection.execute, "select pg_sleep(25)")
        db.wait_until_sleeping(pid)
        connection.cancel()
        with pytest.raises(psycopg.errors.QueryCanceled, match="user request"):
            sleeping.result()

    assert connection.execute("select 1").fetchone() == (1,)


def test_psycopg2(db, at):
    connection = psycopg2.connect(at("read-write").url)
    db.cleanup.callback(connection.close)
    cursor = connection.cursor()

    with connection:
        psycopg2.extras.execute_batch(cursor, "insert into item values (%s)", [[101], [102]])
        psycopg2.extras.execute_values(cursor, "insert into item values %s", [[103], [104]])
        connection.lobject(4242, "w").write("A")
    with pytest.raises(psycopg2.OperationalError) as trip, connection:
        cursor.execute(UPDATE_ALL)
    with pytest.raises(psycopg2.OperationalError) as named_trip, connection:
        named = connection.cursor("named")
        named.execute("table item")
        list(named)

    assert trip.value.pgcode == named_trip.value.pgcode == "54000"
    cursor.execute("select count(*), encode(lo_get(4242), 'escape') from item")
    assert cursor.fetchall() == [(104, "A large object")]


def test_asyncpg(db, at):
    db.execute("create type mood as enum ('fine'); create type feeling as (moods mood[])")

    async def read(url):
        async with asyncpg.create_pool(url, min_size=1, max_size=1) as pool:
            pid = await pool.fetchval("select pg_backend_pid()")
            # For a type that it does not know, the driver reads the catalogs.
            assert await pool.fetchval("select ($1::feeling).moods", (["fine"],)) == ["fine"]
            with pytest.raises(asyncpg.ProgramLimitExceededError) as trip:
                await pool.fetch("table item")
            assert trip.value.sqlstate == "54000"
            async with pool.acquire() as connection:
                await connection.execute("select pg_advisory_lock(1); set work_mem = '7MB'")
                with pytest.raises(asyncpg.ProgramLimitExceededError):
                    async with connection.transaction(readonly=True):
                        [row async for row in connection.cursor("table item", prefetch=8)]
            # Releasing it has reset the session, and kept it.
            assert await pool.fetchval("show work_mem") == "4MB"
            assert db.rows("select from pg_locks where locktype = 'advisory'") == []
            assert await pool.fetchval("select pg_backend_pid()") == pid

    async def write(url):
        async with asyncpg.create_pool(url, min_size=1, max_size=1) as pool:
            await pool.executemany("insert into item values ($1)", [[101], [102]])
            await pool.copy_records_to_table("item", records=[(103, None)])
            with pytest.raises(asyncpg.ProgramLimitExceededError):
                await pool.fetch(UPDATE_ALL)
            assert await pool.fetchval("select count(*) from item") == 103

    asyncio.run(read(at("read-only").url))
    asyncio.run(write(at("read-write").url))


def engine_for(target):
    engine = sa.create_engine(target.url, future=True)
    target.cleanup.callback(engine.dispose)
    return engine


@pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SAWarning")
def test_sqlalchemy_reflects_under_a_low_max_rows(db, serve):
    db.execute(SHOP)

    def reflected(connection):
        metadata = sa.MetaData()
        metadata.reflect(connection, views=True)
        return {
            name: (
                [(column.name, repr(column.type), column.comment) for column in table.columns],
                {part.name for part in table.constraints | table.indexes},
            )
            for name, table in metadata.tables.items()
        }

    with engine_for(serve(max_rows=1)).connect() as connection:
        assert reflected(connection) == reflected(engine_for(db))
        with pytest.raises(sa.exc.OperationalError) as trip:
            connection.execute(sa.text("table customer"))
        assert (trip.value.orig.pgcode, trip.value.connection_invalidated) == ("54000", False)
        connection.rollback()
        assert connection.scalar(sa.text("select count(*) from customer")) == 40


def test_alembic_migrates(db, at):
    wanted = sa.MetaData()
    key = {"primary_key": True}
    sa.Table("item", wanted, sa.Column("id", sa.Integer, **key), sa.Column("name", sa.Text))

    with engine_for(at("schema")).connect() as connection:
        context = MigrationContext.configure(connection)
        op = Operations(context)
        with context.begin_transaction():
            size = sa.Column("size", sa.Enum("small", name="size"), comment="How big")
            op.bulk_insert(op.create_table("box", sa.Column("id", sa.Integer, **key), size), [{}])
            op.add_column("box", sa.Column("item", sa.Integer, sa.ForeignKey("item.id")))
            op.alter_column("box", "item", type_=sa.BigInteger)
            with context.autocommit_block():
                op.execute("alter type size add value 'large'")
                op.create_index("by_item", "box", ["item"], postgresql_concurrently=True)
        changes = [change[0] for change in compare_metadata(context, wanted)]

    assert changes == ["remove_index", "remove_table"]
    assert db.value("select count(*) from box") == 1


def expect_success(finished):
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout + finished.stderr


def test_django(db, at):
    def manage(target, *command):
        program = [sys.executable, "-B", "-m", "django", *command, "--settings=shelf.settings"]
        return expect_success(target.run(*program, cwd=CLIENTS))

    assert "Ran 4 tests" in manage(at("schema"), "test", "--noinput", "shelf")
    assert db.rows("select from pg_database where datname = 'test_shop'") == []
    assert "class Item(" in manage(at("read-only"), "inspectdb")


def test_node_drivers(db, at):
    db.execute(many_tables(30))

    finished = at("schema").run(
        "node", "--test-reporter=tap", CLIENTS / "drivers.js", READ_ONLY_URL=at("read-only").url
    )

    assert "# pass 4\n" in expect_success(finished)


def test_jdbc(db, at):
    db.execute(many_tables(400))
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", JDBC_DRIVER]

    finished = at("read-write").run(
        *java, CLIENTS / "Jdbc.java", READ_ONLY_PORT=str(at("read-only").port)
    )

    assert expect_success(finished) == "all passed\n"
