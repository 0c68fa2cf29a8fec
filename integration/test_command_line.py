"""Flags, variables and the file, as `check` reports them and as `serve` obeys them."""

import re
import socket
import subprocess
from pathlib import Path

import pytest

from harness.cluster import OWNER
from harness.proxy import binary, private_environment, start_proxy
from harness.target import Role

EXAMPLES = sorted((Path(__file__).parents[1] / "config/examples").glob("*.yaml"))
AGENT = Role("agent", "agent-s3cret")
FILE = """\
upstream: postgres://app:hunter2@db/shop
policies:
  default:
    max_rows: 1
    max_bytes: 2MB
    statement_timeout: 3min
  migrate:
    access: schema
"""


@pytest.fixture
def check_file(pgtether, tmp_path):
    def check(content, *arguments, **variables):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "a.yaml").write_bytes(data)
        return pgtether("check", "--config", "a.yaml", *arguments, **variables)

    return check


def complaint(run):
    assert (run.returncode, run.stdout) == (2, "")
    return run.stderr


def test_version_and_help(pgtether):
    assert re.fullmatch(r"pgtether \d+\.\d+\.\d+\n", pgtether("--version").stdout)
    overview = pgtether("--help").stdout
    subcommands = re.findall(r"^  (\w+)  ", overview.partition("Subcommands:")[2], re.MULTILINE)

    assert {"serve", "exec", "check", "init"} <= set(subcommands)
    assert complaint(pgtether()) == overview
    for name in subcommands:
        assert f"pgtether {name}" in pgtether(name, "--help").stdout.partition("Examples:")[2]


def test_check_prints_the_defaults(pgtether):
    run = pgtether("check")

    assert (run.returncode, run.stderr) == (0, "")
    for line in ["listen: 127.0.0.1:6433", "access: read-only", "max_rows: 10000"]:
        assert line + "\n" in run.stdout


def test_named_policies_inherit_what_flags_and_variables_leave(check_file):
    run = check_file(FILE, "--max-rows", "30", PGTETHER_MAX_ROWS="20", PGTETHER_MAX_BYTES="5MB")

    migrate = run.stdout.partition("  migrate:\n")[2]
    for line in ["access: schema", "max_rows: 30", "max_bytes: 5MB", "statement_timeout: 3min"]:
        assert line + "\n" in migrate
    assert "hunter2" not in run.stdout + run.stderr


@pytest.mark.one_server
@pytest.mark.parametrize(
    ("flags", "variables", "limit"),
    [
        ({}, {}, 1),
        ({}, {"PGTETHER_MAX_ROWS": "2"}, 2),
        ({"max_rows": 3}, {"PGTETHER_MAX_ROWS": "2"}, 3),
    ],
    ids=["file", "variable", "flag"],
)
def test_flag_beats_variable_beats_file(db, tmp_path, flags, variables, limit):
    proxy = start_proxy(db, tmp_path, flags, "policies: {default: {max_rows: 1}}", variables)

    assert proxy.wire().query("select generate_series(1, 9)").error.detail["limit"] == limit


def test_variables_name_the_file_and_the_database(pgtether, tmp_path):
    (tmp_path / "a.yaml").write_text(FILE)
    url = "postgres://elsewhere/shop"

    assert "server: elsewhere:5432" in pgtether("check", DATABASE_URL=url).stdout
    assert "server: db:5432" in pgtether("check", DATABASE_URL=url, PGTETHER_CONFIG="a.yaml").stdout


@pytest.mark.parametrize(
    "saved",
    [
        FILE.replace("\n", "\r\n").encode(),
        FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        FILE.replace("\n", "\r\n").encode("utf-16"),
        FILE.replace("MB", "mb").replace("3min", "3 MIN").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "letter-case"],
)
def test_a_file_reads_the_same_however_it_was_saved(check_file, saved):
    run = check_file(saved)

    assert (run.returncode, run.stdout) == (0, check_file(FILE).stdout)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_pass_without_a_warning(pgtether, example):
    variables = dict.fromkeys(re.findall(r"\$\{(\w+)\}", example.read_text()), "long-enough-s3cret")

    run = pgtether("check", "--config", example, **variables)

    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("max_rows", "max_row", r"a.yaml:4: max_row: unknown key; did you mean max_rows\?"),
        ("2MB", "2 bananas", r"a.yaml:5: max_bytes: \"2 bananas\" .*MB"),
        ("3min", "0", r"a.yaml:6: statement_timeout: .*unlimited"),
        ("3min", "3", r"a.yaml:6: statement_timeout: .*unit"),
        ("schema", "shema", r"a.yaml:8: access: .*did you mean schema\?"),
        ("    max_bytes", "\tmax_bytes", r"a.yaml:5: "),
        ("@db", "@db:port", r"a.yaml:1: upstream: .*port"),
        ("hunter2", "${UNSET}", r"a.yaml:1: upstream: .*UNSET"),
    ],
)
def test_a_fault_in_the_file_stops_the_start(pgtether, check_file, right, wrong, said):
    message = complaint(check_file(FILE.replace(right, wrong)))

    assert re.match("pgtether: " + said, message)
    assert "hunter2" not in message
    assert complaint(pgtether("serve", "--config", "a.yaml")) == message


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("srve", "did you mean serve?"),
        ("--max-rows 5 serve", "the subcommand comes before its flags"),
        ("serve --max-row 5", "did you mean --max-rows?"),
        ("serve --max-rows many", '--max-rows: "many"'),
        ("serve --lock-timeout 0s", "unlimited"),
        ("serve --secret --tls-require", "--secret: has no value"),
        ("serve", "no database is named"),
        ("serve postgres://app:hunter2@db", "--upstream URL"),
        ("serve --upstream mysql://app:hunter2@db", "--upstream: "),
        ("serve --config missing.yaml", "No such file"),
        ("check --policy nope --sql select", "choose from default"),
        ("check --sql ;", "there is no statement"),
        ("exec psql", "after --"),
    ],
)
def test_a_wrong_command_line_is_explained(pgtether, arguments, said):
    message = complaint(pgtether(*arguments.split()))

    assert said in message
    assert "hunter2" not in message


def test_a_misspelt_variable_is_not_ignored(pgtether):
    assert "did you mean PGTETHER_MAX_ROWS?" in complaint(pgtether("check", PGTETHER_MAXROWS="5"))


def test_a_port_that_is_taken_is_named(pgtether):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        run = pgtether("serve", "--upstream", "postgres://db.invalid", "--listen", address)

    assert run.returncode == 1
    assert re.search(f"{address}.*in use", run.stderr)


@pytest.mark.one_server
@pytest.mark.parametrize(
    ("dialect", "schema"),
    [
        ("postgres://{user}:{password}@{host}:{port}/{db}", "public"),
        ("host={host} port={port} user={user} password='{password}' dbname={db}", "public"),
        ("postgresql://{user}:{password}@/{db}?host={socket}&port={port}", "public"),
        ("postgresql+psycopg://{user}:{password}@{host}:{port}/{db}", "public"),
        ("jdbc:postgresql://{host}:{port}/{db}?user={user}&password={password}", "public"),
        ("jdbc:postgresql://{user}:{password}@{host}:{port}/{db}?currentSchema=sales", "sales"),
        ("postgresql://{user}:{password}@{host}:{port}/{db}?schema=sales&pool_timeout=5", "sales"),
    ],
    ids=["url", "keywords", "socket", "sqlalchemy", "jdbc", "jdbc-schema", "prisma"],
)
def test_each_dialect_reaches_the_server(db, serve, dialect, schema):
    db.execute("create schema sales")
    upstream = dialect.format(
        user=OWNER.name,
        password=OWNER.password,
        host=db.host,
        port=db.port,
        db=db.database,
        socket=db.cluster.folder,
    )
    proxy = serve(config=f'upstream: "{upstream}"', secret=AGENT.password)

    seen = proxy.as_role(AGENT).wire().ok("select user, current_database(), current_schema")

    assert seen.rows == [(OWNER.name, db.database, schema)]
    assert AGENT.password not in Path(f"/proc/{proxy.pid}/cmdline").read_text()


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("--statement-timeout 10min", "transaction_timeout (5min) comes first"),
        ("--lock-timeout 1min", "statement_timeout (30s) comes first"),
        ("--access read-write --max-rows-changed 0", "max_rows_changed is 0"),
        ("--mode observe", "nothing is refused"),
        ("--upstream postgres://localhost:6433", "points back at it"),
    ],
)
def test_check_warns_of_limits_that_defeat_each_other(pgtether, flags, warning):
    run = pgtether("check", *flags.split())

    assert run.returncode == 0
    assert re.fullmatch(f"pgtether: warning: .*{re.escape(warning)}.*\n", run.stderr)


def test_check_sql_asks_a_named_policy_about_the_input(check_file):
    script = "select 1;\ncreate table t ();\nalter system set jit = off"

    run = check_file(FILE, "--policy", "migrate", "--sql", "-", stdin=script)

    assert run.returncode == 1
    assert re.findall(r"verdict: (\w+)", run.stdout) == ["allowed", "allowed", "refused"]
    assert re.findall(r"needs: +([\w-]+)", run.stdout) == ["read-only", "schema", "unrestricted"]


@pytest.mark.one_server
@pytest.mark.parametrize("access", ["read-only", "read-write", "schema"])
def test_check_sql_foretells_what_the_proxy_does(db, serve, pgtether, access):
    db.execute("create table t (id int)")
    client = serve(access=access).wire()

    for sql in ["table t", "delete from t", "truncate t", "select pg_terminate_backend(0)"]:
        run = pgtether("check", "--access", access, "--sql", sql)
        refusals = [(error.code, error.sqlstate) for error in client.query(sql).errors]

        assert re.findall(r"refused with (\w+) \((\w+)\)", run.stdout) == refusals
        assert run.returncode == len(refusals)


def test_output_that_cannot_be_written_is_a_failure(tmp_path):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [binary(), "init"],
            cwd=tmp_path,
            env=private_environment(tmp_path),
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )

    assert (done.returncode, "No space left" in done.stderr) == (1, True)


def test_audit_reads_an_input_that_is_a_socket(tmp_path):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b'{"v":1,"event":"login","outcome":"ok"}\n')
        ours.shutdown(socket.SHUT_WR)
        report = subprocess.check_output(
            [binary(), "audit", "-"], stdin=theirs, env=private_environment(tmp_path), text=True
        )

    assert "Logins: 1," in report


def test_check_takes_no_more_sql_than_a_client_may_send(pgtether):
    done = pgtether("check", "--max-message-size=1kB", "--sql=-", stdin="select 1;" * 200)

    assert (done.returncode, "max_message_size (1kB)" in done.stderr) == (2, True)


def test_libpq_and_libcurl_are_needed_only_where_the_configuration_uses_them(check_file, tmp_path):
    for name in ["libpq.so.5", "libcurl.so.4"]:
        (tmp_path / name).write_text("not a library")
    bucket = "exports: {lake: {url: s3://lake, access_key_id: a, secret_access_key: b}}"
    sandboxes = "profiles: {shop: postgres://a/shop, spare: postgres://b/spare}\nsandboxes: spare"

    def check(content):
        return check_file(content, LD_LIBRARY_PATH=str(tmp_path))

    assert check(FILE).returncode == 0
    assert "a bucket needs libcurl.so.4; install it" in complaint(check(FILE + bucket))
    assert "sandboxes: needs libpq.so.5; install it" in complaint(check(sandboxes))
    assert "key=value pairs needs libpq.so.5" in complaint(check("upstream: host=db"))
