"""`pgtether init`: the file, the role and the entries for MCP clients."""

import json
import tomllib

import psycopg
import pytest

from harness.cluster import SUPERUSER
from harness.proxy import binary
from harness.target import Role

CHECK = ("check", "--config", "pgtether.yaml")
URL = "postgres://app:hunter2@db/shop"

# Each with the first access level whose role may run it.
LEVELS = ["read-only", "read-write", "schema", None]
STATEMENTS = {
    "table earlier": "read-only",
    "table later": "read-only",
    "insert into earlier default values": "read-write",
    "insert into later default values": "read-write",
    "update earlier set id = id": "read-write",
    "delete from later": "read-write",
    "truncate earlier": "schema",
    "create table own (id int); alter table own add note text; drop table own": "schema",
    "create schema own": "schema",
    "drop table earlier": None,
    "create role another": None,
    "table pg_authid": None,
    "select pg_read_file('postgresql.conf')": None,
}


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--upstream", "postgres://a%40b@[::1]:5433/my%20db?sslmode=require&connect_timeout=3"],
        ["--upstream", "host=/run/postgresql port=5433 user=app options='-c jit=off'"],
        ["--upstream", "jdbc:postgresql://db/shop?user=app&currentSchema=sales"],
        ["--listen", "*:7000", "--databases", "test_*,${x}", "--upstream", "postgres://db"],
        ["--access", "schema", "--max-cost", "5e5", "--max-rows", "unlimited"],
        ["--quotas", "[{per: 1h, rows: 50000}, {per: 1d, time: 1h}]", "--deny-functions", "a*,b"],
    ],
    ids=["none", "url", "socket", "jdbc", "settings", "budgets", "lists"],
)
def test_the_file_says_what_the_flags_said(pgtether, tmp_path, flags):
    assert pgtether("init", *flags).returncode == 0

    from_file = pgtether(*CHECK)

    assert (from_file.returncode, from_file.stdout) == (0, pgtether("check", *flags).stdout)
    assert len((tmp_path / "pgtether.yaml").read_text().splitlines()) < 30


def test_no_password_is_written_or_printed(pgtether, tmp_path):
    run = pgtether("init", DATABASE_URL=URL)

    assert "server: db:5432" in pgtether(*CHECK).stdout
    assert "PGPASSWORD" in run.stderr
    assert "hunter2" not in run.stdout + run.stderr + (tmp_path / "pgtether.yaml").read_text()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--secret", "hunter2-hunter2"], "PGTETHER_SECRET"),
        (["--state", "redis://:hunter2@cache"], "PGTETHER_STATE"),
        (["--client", "curser"], "did you mean cursor?"),
        (["--max-rows", "many"], "--max-rows"),
        (["--config", "no/folder.yaml"], "cannot write no/folder.yaml: No such file"),
    ],
)
def test_a_refusal_leaves_no_file(pgtether, tmp_path, flags, said):
    run = pgtether("init", *flags)

    assert (run.returncode, run.stdout) == (2, "")
    assert said in run.stderr
    assert not list(tmp_path.iterdir())


def test_a_file_that_exists_is_used_and_not_changed(pgtether, tmp_path):
    file = tmp_path / "pgtether.yaml"
    file.write_text("upstream: postgres://db/mine")

    assert 'on database "mine"' in pgtether("init").stdout
    assert pgtether("init", "--max-rows", "5").returncode == 2
    assert file.read_text() == "upstream: postgres://db/mine"


@pytest.mark.parametrize(
    ("client", "parse", "section"),
    [
        ("claude-code", json.loads, "mcpServers"),
        ("cursor", json.loads, "mcpServers"),
        ("vscode", json.loads, "servers"),
        ("codex", tomllib.loads, "mcp_servers"),
    ],
)
def test_a_clients_entry_names_the_file(pgtether, tmp_path, client, parse, section):
    name = 'my "odd" file.yaml'

    run = pgtether("init", "--config", name, "--upstream", URL, "--client", client)

    entry = parse(run.stdout)[section]["pgtether"]
    assert entry["command"] == str(binary())
    assert entry["args"] == ["mcp", "--config", str(tmp_path / name)]
    assert "hunter2" not in run.stdout


@pytest.mark.parametrize("access", LEVELS[:3])
def test_the_role_can_do_what_its_level_needs_and_no_more(db, pgtether, access):
    role = Role('odd"; --\nname', "odd-s3cret")
    name = psycopg.sql.Identifier(role.name).as_string(db.cluster.admin)
    db.execute("create table earlier (id serial)")
    grants = pgtether("init", "--upstream", db.url, "--access", access, "--role", role.name).stdout

    db.as_role(SUPERUSER).psql("-v", "ON_ERROR_STOP=1", stdin=grants).check_returncode()
    db.cleanup.callback(db.execute, f"drop owned by {name}; drop role {name}", SUPERUSER)
    db.execute(f"alter role {name} password '{role.password}'", SUPERUSER)
    db.execute("create table later (id serial)", SUPERUSER)

    client = db.as_role(role).wire()
    for sql, level in STATEMENTS.items():
        refusals = [error.sqlstate for error in client.query(sql).errors]
        assert refusals == ([] if LEVELS.index(level) <= LEVELS.index(access) else ["42501"]), sql
