"""`pgtether exec`: what its command sees, what it cannot see, and how the two end."""

import json
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.cluster import OWNER, make_server_folder, unprivileged
from harness.messages import query
from harness.proxy import binary, private_environment
from harness.target import Role
from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.one_server

PRINT_ENVIRONMENT = (sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))")
# Says where the proxy is, and then lasts until its input closes.
HOLD = ("sh", "-c", 'echo "$DATABASE_URL"; exec cat')


@pytest.fixture
def run(db, pgtether):
    def run_behind_proxy(*command, flags=(), **variables):
        path = f"{db.programs}:{os.environ['PATH']}"
        variables = {"DATABASE_URL": db.url, "PATH": path} | variables
        return pgtether("exec", *flags, "--", *command, **variables)

    return run_behind_proxy


@pytest.fixture
def start(db, tmp_path):
    def start_behind_proxy(*command, **options):
        process = subprocess.Popen(
            [options.pop("program", binary()), "exec", "--upstream", db.url, "--", *command],
            env=private_environment(options.setdefault("cwd", tmp_path)) | {"COPY": db.url},
            text=True,
            **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} | options,
        )
        db.cleanup.enter_context(process)
        db.cleanup.callback(process.terminate)
        return process

    return start_behind_proxy


def proxy_of(process, db):
    url = urlsplit(process.stdout.readline().strip())
    return db.at(url.hostname, url.port).as_role(Role(url.username, url.password))


@pytest.mark.parametrize(
    "script",
    ['psql -XAt "$DATABASE_URL"', "psql -XAt", 'psql -XAt "$OTHER_URL"', 'psql -XAt "$1"'],
    ids=["DATABASE_URL", "PG*", "another-variable", "an-argument"],
)
def test_every_way_to_the_database_leads_through_the_proxy(db, run, script):
    sql = "select user; select generate_series(1, 6)"

    result = run(
        "sh", "-c", script, "sh", db.url, flags=["--max-rows", "5"], stdin=sql, OTHER_URL=db.url
    )

    assert result.stdout == "app\n"
    assert "max_rows (5)" in result.stderr


def test_the_environment_names_the_proxy_and_holds_no_real_credential(db, run):
    result = run(
        *PRINT_ENVIRONMENT,
        DATABASE_URL=db.url.replace("postgresql:", "postgres:"),
        PGPASSWORD=OWNER.password,
        ASYNC_URL=db.url.replace("postgresql:", "postgresql+asyncpg:"),
        JDBC_URL=f"jdbc:{db.bare_url}/shop?user=app&password={OWNER.password}",
        DSN=f"host=localhost port={db.port} user=app password={OWNER.password} dbname=shop",
        SETTINGS=json.dumps({"db": db.url}),
        DB_HOST=db.host,
        DB_PORT=str(db.port),
        DB_PASSWORD=OWNER.password,
        NOTE=f"it is {OWNER.password}",
        UNRELATED="postgres://other:pw@db.invalid/other",
    )

    seen = json.loads(result.stdout)
    secret, port = seen["PGPASSWORD"], seen["PGPORT"]
    url = f"postgresql://agent:{secret}@127.0.0.1:{port}/shop"
    assert OWNER.password not in result.stdout + result.stderr
    assert port != str(db.port)
    assert seen["DATABASE_URL"] == json.loads(seen["SETTINGS"])["db"] == url
    assert seen["ASYNC_URL"] == url.replace("postgresql:", "postgresql+asyncpg:")
    assert seen["JDBC_URL"].startswith(f"jdbc:postgresql://127.0.0.1:{port}/shop?")
    assert f"port={port}" in seen["DSN"]
    assert (seen["DB_PORT"], seen["DB_PASSWORD"]) == (port, secret)
    assert seen["UNRELATED"] == "postgres://other:pw@db.invalid/other"
    assert "not passing on NOTE" in result.stderr


def test_an_argument_that_would_show_the_password_stops_the_command(run):
    result = run("echo", f"it is {OWNER.password}")

    assert (result.returncode, result.stdout) == (2, "")
    assert OWNER.password not in result.stderr


def test_ps_and_proc_show_no_password(start):
    process = start(*HOLD)
    process.stdout.readline()

    listing = subprocess.check_output(
        ["ps", "eww", "-o", "args", "--pid", str(process.pid), "--ppid", str(process.pid)],
        text=True,
    )

    assert "exec --upstream" in listing
    assert "PGUSER=agent" in listing
    assert OWNER.password not in listing


def test_the_command_cannot_open_the_proxys_memory_or_environment(db, start):
    # Root may read anything, so this takes a binary and a folder that an ordinary user can reach.
    folder = make_server_folder()
    db.cleanup.callback(shutil.rmtree, folder)
    script = 'for file in status environ mem; do true <"/proc/$PPID/$file" && echo "$file"; done'

    process = start(
        "sh", "-c", script, program=shutil.copy(binary(), folder), cwd=folder, **unprivileged()
    )

    assert process.stdout.read() == "status\n"


def test_the_command_inherits_the_shells_files_and_none_of_the_proxys(start):
    with Path(os.devnull).open() as extra:
        process = start("sh", "-c", "ls /proc/$$/fd; true", pass_fds=[extra.fileno()])

        assert {int(name) for name in process.stdout} == {0, 1, 2, extra.fileno()}


def test_only_this_runs_secret_gets_in(db, start):
    process = start(*HOLD)
    proxy, other = proxy_of(process, db), proxy_of(start(*HOLD), db)

    assert proxy.wire().value("select 1") == "1"
    assert proxy.as_role(other.role).try_login().error.sqlstate == "28P01"
    assert proxy.as_role(OWNER).try_login().error.sqlstate == "28P01"


def test_the_proxy_and_its_work_end_with_the_command(db, start):
    process = start(*HOLD)
    proxy = proxy_of(process, db)
    client = proxy.wire()
    backend = int(client.value("select pg_backend_pid()"))
    client.send(query("select pg_sleep(60)"))
    db.wait_until_sleeping(backend)

    process.stdin.close()

    assert process.wait(PATIENCE_S) == 0
    db.wait_until_gone(backend)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((proxy.host, proxy.port))


def test_totals_and_trips_are_reported(db, run):
    db.execute("create table orders as select generate_series(1, 5000) as id")
    script = "psql -XAtc 'delete from orders'; psql -XAtc 'select count(*) from orders'"

    result = run("sh", "-c", script, flags=["--access", "read-write"])

    assert (result.returncode, result.stdout) == (0, "5000\n")
    assert re.fullmatch(
        r"pgtether: 2 connections, 2 statements, 1 row, \d+ bytes; trips: rows_changed_limit x1",
        result.stderr.splitlines()[-1],
    )


def test_a_policy_and_a_profile_are_chosen_by_name(db, run, tmp_path):
    (tmp_path / "a.yaml").write_text(f"""
        profiles: {{first: "{db.url}", second: "{db.in_database("postgres").url}"}}
        policies: {{tight: {{statement_timeout: 7s}}}}
    """)
    flags = ["--config", "a.yaml", "--policy", "tight", "--profile", "second"]
    sql = "select current_database(), current_setting('statement_timeout')"

    assert run("psql", "-XAtc", sql, flags=flags).stdout == "postgres|7s\n"


def test_further_databases_need_a_pattern(run):
    psql = ("psql", "-XAtc", "select current_database()", "postgres")

    assert run(*psql).returncode == 2
    assert run(*psql, flags=["--databases", "post*"]).stdout == "postgres\n"


def test_a_warning_when_no_connection_came(run):
    assert "warning: no client logged in" in run("true").stderr
    assert "warning" not in run("psql", "-Xc", "select").stderr


def test_a_warning_when_dotenv_names_the_upstream(db, run, tmp_path):
    (tmp_path / ".env").write_text("OTHER=postgres://db.invalid/other\n")
    assert ".env" not in run("true").stderr

    (tmp_path / ".env").write_text(f'A=1\nexport MAIN_DB="{db.url}"\n')
    said = run("true").stderr

    assert re.search(r"warning: \./\.env .*\(MAIN_DB\)", said)
    assert OWNER.password not in said


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -KILL $$"], 128 + signal.SIGKILL),
        (["sh", "-c", "kill -INT $$"], -signal.SIGINT),
        (["no-such-program"], 127),
        (["/"], 126),
    ],
)
def test_the_exit_status_is_passed_on(run, command, status):
    assert run(*command).returncode == status


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "WINCH"])
def test_a_signal_is_passed_on_and_the_proxy_outlives_it(db, start, name):
    on_signal = f"{db.programs}/psql -XAtc 'select 42'; exit 9"
    process = start("sh", "-c", f'trap "{on_signal}" {name}; echo; while sleep 0.05; do :; done')
    process.stdout.readline()

    process.send_signal(signal.Signals["SIG" + name])

    assert process.stdout.read() == "42\n"
    assert process.wait(PATIENCE_S) == 9


def test_a_terminal_keeps_ctrl_c_ctrl_z_and_fg(db, tmp_path):
    keyboard, terminal = pty.openpty()
    db.cleanup.callback(os.close, keyboard)
    heard = tmp_path / "heard"
    heard.touch()
    (tmp_path / "listen.py").write_text("""
import signal
wanted = {signal.SIGINT, signal.SIGCONT, signal.SIGQUIT}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGQUIT:
    print(number.name, flush=True)
""")
    job = f"{binary()} exec -- {sys.executable} listen.py >>heard"
    shell = subprocess.Popen(
        ["setsid", "--ctty", "bash", "-mc", f"{job}; echo stopped >>heard; fg"],
        cwd=tmp_path,
        env=private_environment(tmp_path) | {"DATABASE_URL": db.url},
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
    )
    os.close(terminal)

    for word, key in [("ready", b"\x03"), ("SIGINT", b"\x1a"), ("SIGCONT", b"\x1c")]:
        wait_until(lambda word=word: word in heard.read_text(), f"the command says {word}")
        os.write(keyboard, key)

    assert shell.wait(PATIENCE_S) == 0
    assert heard.read_text().split()[:4] == ["ready", "SIGINT", "stopped", "SIGCONT"]
