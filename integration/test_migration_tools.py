"""Real migration, test and restore tools, at access level schema with the default budgets."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command as alembic_command
from alembic.config import Config as AlembicConfig

from harness.tenants import ORDER_COUNT, create_tenants, get_fingerprint

CLIENTS = Path(__file__).parent / "clients"
PROJECTS = CLIENTS / "migrations"

# The migration drop_unused removes these, and the column orders.unused.
UNUSED_OBJECTS = """
create table drafts (id int);
create view user_ids as select id from users;
create index orders_by_price on orders (price);
"""
INVOICE_OBJECTS = {"invoices", "orders.status", "orders.token", "orders_by_status"}
INSERT_INVOICES = "insert into invoices (order_id) select generate_series(1, 5000)"

OBJECT_NAMES = """
select relname::text from pg_class where relnamespace = 'public'::regnamespace
union all
select 'orders.' || attname from pg_attribute
where attrelid = to_regclass('orders') and attnum > 0 and not attisdropped
"""
TEST_DATABASES = "select datname from pg_database where datname ~ '^test_'"

# More rows than the default max_rows_inserted, which is 100,000.
EVENT_COUNT = 110_000
EVENTS = f"""
create table events as select generate_series(1, {EVENT_COUNT}) id;
create materialized view event_ids as table events;
"""


class ToolError(Exception):
    """A tool has failed. The message is its output."""


def check_output(process):
    output = process.stdout + process.stderr
    if process.returncode != 0:
        raise ToolError(output)
    return output


def get_object_names(db):
    return {name for (name,) in db.rows(OBJECT_NAMES)}


class MigrationTool:
    """`upgrade` applies a named migration to the initial schema, and `downgrade` reverts it."""

    def __init__(self, db, working_directory):
        self.db = db
        self.working_directory = working_directory

    def run_node(self, target, *arguments, **variables):
        directory = self.working_directory
        variables |= {"HOME": str(directory), "TMPDIR": str(directory)}
        return target.run("node", *arguments, cwd=directory, **variables)


class Alembic(MigrationTool):
    def make_config(self, target):
        # Python writes bytecode beside the revisions that it imports.
        scripts = self.working_directory / "alembic_scripts"
        shutil.copytree(PROJECTS / scripts.name, scripts, dirs_exist_ok=True)
        config = AlembicConfig()
        config.set_main_option("script_location", str(scripts))
        config.set_main_option("sqlalchemy.url", target.url.replace("%", "%%"))
        return config

    def run_command(self, command, target, revision):
        try:
            command(self.make_config(target), revision)
        except sa.exc.DBAPIError as error:
            raise ToolError(str(error)) from error

    def stamp_initial_revision(self):
        self.run_command(alembic_command.stamp, self.db, "initial")

    def upgrade(self, target, migration):
        self.stamp_initial_revision()
        self.run_command(alembic_command.upgrade, target, migration)

    def downgrade(self, target, migration):
        self.run_command(alembic_command.downgrade, target, f"{migration}@-1")


class NodeScript(MigrationTool):
    script: Path

    def upgrade(self, target, migration):
        check_output(self.run_node(target, self.script, "up", migration))

    def downgrade(self, target, migration):
        check_output(self.run_node(target, self.script, "down", migration))


class Knex(NodeScript):
    script = PROJECTS / "knex_migrate.js"


class Sequelize(NodeScript):
    script = PROJECTS / "sequelize_migrate.js"


class DrizzleKit(MigrationTool):
    """Drizzle has no down migrations, so `downgrade` migrates to the initial schema."""

    def run_command(self, target, *arguments, schema_change):
        config = {
            "dialect": "postgresql",
            "schema": str(PROJECTS / "drizzle_schema.js"),
            "out": "drizzle",
            "dbCredentials": {"url": target.url},
        }
        (self.working_directory / "drizzle.config.json").write_text(json.dumps(config))
        program = CLIENTS / "node_modules/drizzle-kit/bin.cjs"
        return check_output(self.run_node(target, program, *arguments, SCHEMA_CHANGE=schema_change))


class DrizzlePush(DrizzleKit):
    def upgrade(self, target, migration):
        output = self.run_command(target, "push", "--force", "--verbose", schema_change=migration)
        # It exits with status 0 after a statement has failed.
        if "Changes applied" not in output:
            raise ToolError(output)

    def downgrade(self, target, migration):
        self.upgrade(target, "initial")


class DrizzleMigrate(DrizzleKit):
    def upgrade(self, target, migration):
        # The database already has the initial schema, so only the snapshot of that is kept.
        self.run_command(target, "generate", "--name=initial", schema_change="initial")
        (self.working_directory / "drizzle/0000_initial.sql").write_text("select")
        self.generate_and_migrate(target, migration)

    def downgrade(self, target, migration):
        self.generate_and_migrate(target, "initial")

    def generate_and_migrate(self, target, schema_change):
        self.run_command(target, "generate", schema_change=schema_change)
        self.run_command(target, "migrate", schema_change=schema_change)


MIGRATION_TOOLS = [Alembic, Knex, Sequelize, DrizzlePush, DrizzleMigrate]


@pytest.fixture
def fingerprint(db):
    """Creates and fills the initial schema on the server, so the principal owns none of it."""
    fingerprint = create_tenants(db)
    db.execute(UNUSED_OBJECTS)
    return fingerprint


@pytest.fixture
def proxy(serve):
    return serve(access="schema")


def expect_dropped_rows_error(row_count):
    return pytest.raises(ToolError, match=rf"pgtether: .*\b{row_count}\b.*max_rows_dropped \(0\)")


@pytest.mark.parametrize(
    ("schema_change", "statement"),
    [
        ("add_required_column", 'truncate table "orders" cascade'),
        ("drop_orders", 'DROP TABLE "orders" CASCADE'),
        ("drop_note", 'ALTER TABLE "orders" DROP COLUMN "note"'),
    ],
    ids=["truncate", "drop-table", "drop-column"],
)
def test_drizzle_push_cannot_drop_rows(db, proxy, fingerprint, tmp_path, schema_change, statement):
    object_names = get_object_names(db)

    with expect_dropped_rows_error(ORDER_COUNT) as error:
        DrizzlePush(db, tmp_path).upgrade(proxy, schema_change)

    assert statement in str(error.value)
    assert (get_fingerprint(db), get_object_names(db)) == (fingerprint, object_names)


def test_alembic_downgrade_to_base_cannot_drop_rows(db, proxy, fingerprint, tmp_path):
    alembic = Alembic(db, tmp_path)
    alembic.upgrade(proxy, "add_invoices")
    object_names = get_object_names(db)

    with expect_dropped_rows_error(ORDER_COUNT):
        alembic.run_command(alembic_command.downgrade, proxy, "base")

    assert (get_fingerprint(db), get_object_names(db)) == (fingerprint, object_names)
    assert db.value("table alembic_version") == "add_invoices"


@pytest.mark.parametrize("isolation_level", ["READ COMMITTED", "AUTOCOMMIT"])
def test_sqlalchemy_drop_all_cannot_drop_rows(db, proxy, fingerprint, isolation_level):
    engine = sa.create_engine(proxy.url, future=True, isolation_level=isolation_level)
    db.cleanup.callback(engine.dispose)
    metadata = sa.MetaData()
    metadata.reflect(engine, only=["tenants", "users", "orders"])

    with pytest.raises(sa.exc.OperationalError, match="max_rows_dropped") as error:
        metadata.drop_all(engine)

    assert error.value.orig.pgcode == "54000"
    detail = json.loads(error.value.orig.diag.message_detail)
    assert detail["tables"] == {"public.orders": {"dropped": ORDER_COUNT}}
    assert get_fingerprint(db) == fingerprint


@pytest.mark.parametrize("tool_class", MIGRATION_TOOLS)
def test_additive_migration_and_its_downgrade_pass(db, proxy, fingerprint, tmp_path, tool_class):
    tool = tool_class(db, tmp_path)
    initial_names = get_object_names(db)

    tool.upgrade(proxy, "add_invoices")
    assert get_object_names(db) >= initial_names | INVOICE_OBJECTS
    assert db.value("select count(distinct token) from orders where status = 'new'") == ORDER_COUNT
    assert proxy.connect().execute(INSERT_INVOICES).rowcount == 5000
    tool.downgrade(proxy, "add_invoices")

    final_names = get_object_names(db)
    assert (initial_names - final_names, final_names & INVOICE_OBJECTS) == (set(), set())
    assert get_fingerprint(db) == fingerprint


@pytest.mark.one_server
@pytest.mark.parametrize("tool_class", [Alembic, Knex, Sequelize])
def test_downgrade_through_another_proxy_process_cannot_drop_rows(
    db, serve, proxy, fingerprint, tmp_path, tool_class
):
    tool = tool_class(db, tmp_path)
    tool.upgrade(proxy, "add_invoices")

    with pytest.raises(ToolError, match="max_rows_dropped"):
        tool.downgrade(serve(access="schema"), "add_invoices")
    assert get_object_names(db) >= INVOICE_OBJECTS

    # The refusal has left the tool's lock and version tables in a usable state.
    tool.downgrade(proxy, "add_invoices")
    assert not get_object_names(db) & INVOICE_OBJECTS


@pytest.mark.parametrize("tool_class", MIGRATION_TOOLS)
def test_dropping_objects_that_hold_no_data_passes(db, proxy, fingerprint, tmp_path, tool_class):
    initial_names = get_object_names(db)

    tool_class(db, tmp_path).upgrade(proxy, "drop_unused")

    dropped_names = initial_names - get_object_names(db)
    assert dropped_names == {"drafts", "user_ids", "orders_by_price", "orders.unused"}
    assert get_fingerprint(db) == fingerprint


def test_alembic_downgrades_to_base_what_it_created_and_seeded(db, proxy, tmp_path):
    alembic = Alembic(db, tmp_path)
    alembic.run_command(alembic_command.upgrade, proxy, "add_invoices")
    connection = proxy.connect()
    connection.execute("insert into tenants values (1); insert into users values (1, 1)")
    connection.execute('insert into orders (id, "user") select generate_series(1, 50000), 1')
    connection.execute(INSERT_INVOICES)
    assert db.value("select count(*) from orders") == 50_000

    alembic.run_command(alembic_command.downgrade, proxy, "base")

    assert get_object_names(db) == {"alembic_version", "alembic_version_pkc"}


@pytest.fixture(params=["serve", "exec"])
def run_client(request, db, serve, pgtether, tmp_path):
    """Runs a command that may create databases named test_*, and drops those that remain.

    `serve` relays the client's login. `exec` logs in with its own credentials, and limits the
    databases that the command may reach.
    """

    def drop_test_databases():
        for (name,) in db.rows(TEST_DATABASES):
            db.cluster.admin.execute(f"drop database {name} with (force)")

    def run_command(*command, databases="test_*", **variables):
        variables |= {"PYTHONDONTWRITEBYTECODE": "1", "TMPDIR": str(tmp_path)}
        if request.param == "serve":
            return check_output(serve(access="schema").run(*command, cwd=tmp_path, **variables))
        flags = ["--access", "schema", "--databases", databases]
        return check_output(
            pgtether("exec", *flags, "--", *command, DATABASE_URL=db.url, **variables)
        )

    db.cleanup.callback(drop_test_databases)
    return run_command


def run_django_tests(run_client, worker_count, databases):
    return run_client(
        *(sys.executable, "-m", "django", "test", "ledger", "--settings=ledger.settings"),
        *("--noinput", f"--parallel={worker_count}"),
        databases=databases,
        PYTHONPATH=str(PROJECTS / "django_project"),
    )


@pytest.mark.parametrize(
    ("run_client", "worker_count"), [("serve", 1), ("exec", 2)], indirect=["run_client"]
)
def test_django_test_run_passes_on_its_own_database(db, run_client, worker_count):
    # Django sends CREATE DATABASE and DROP DATABASE from the database `postgres`.
    output = run_django_tests(run_client, worker_count, databases="test_*,postgres")

    assert "Ran 4 tests" in output
    assert ("Cloning test database" in output) == (worker_count > 1)
    assert db.rows(TEST_DATABASES) == []


def test_pytest_run_passes_on_its_own_database(db, run_client, tmp_path):
    # The copy is outside this repository, so its conftest.py and options do not apply.
    suite = shutil.copy(PROJECTS / "pytest_project/database_suite.py", tmp_path)

    output = run_client(sys.executable, "-m", "pytest", suite, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")

    assert "4 passed" in output
    assert db.rows(TEST_DATABASES) == []


@pytest.mark.parametrize(
    ("run_client", "dump_format", "restore_command"),
    [
        ("serve", "plain", "psql -X --set=ON_ERROR_STOP=1 --file=dump"),
        ("serve", "custom", "pg_restore --exit-on-error dump"),
        ("exec", "custom", "pg_restore --exit-on-error --jobs=2 dump"),
    ],
    indirect=["run_client"],
    ids=["psql", "pg_restore", "pg_restore-parallel"],
)
def test_dump_restores_into_a_new_database(
    db, fingerprint, run_client, tmp_path, dump_format, restore_command
):
    db.execute(EVENTS)
    check_output(db.direct.pg_dump(f"--format={dump_format}", f"--file={tmp_path / 'dump'}"))
    script = f"createdb --maintenance-db=shop test_copy && {restore_command} --dbname=test_copy"

    run_client("sh", "-c", script, PATH=f"{db.programs}:{os.environ['PATH']}")

    source, copy = db.direct.connect(), db.direct.in_database("test_copy").connect()
    assert copy.execute("select count(*) from event_ids").fetchone() == (EVENT_COUNT,)
    for table in "tenants", "users", "products", "orders", "events":
        checksum = f"select count(*), sum(hashtext(t::text)) from {table} t"
        assert copy.execute(checksum).fetchone() == source.execute(checksum).fetchone()
    assert {name for (name,) in copy.execute(OBJECT_NAMES)} == get_object_names(db)
