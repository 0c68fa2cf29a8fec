"""A throwaway PostgreSQL server, and the database in it that each test gets empty."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psycopg

from harness.messages import PROTOCOL_3_0
from harness.target import Role, Target, clean_environment
from harness.waiting import PATIENCE_S, free_port, wait_until
from harness.wire import Wire

SUPERUSER = Role("admin", "admin-s3cret")
# An ordinary role that owns the test database and logs in by SCRAM. Tests use it unless they say.
OWNER = Role("app", "app-s3cret")
MD5_USER = Role("by_md5", "md5-s3cret")
PASSWORD_USER = Role("by_password", "cleartext-s3cret")
TRUSTED_USER = Role("by_trust", "")
DATABASE = "shop"

_HBA = f"""
local all {SUPERUSER.name} trust
local replication {SUPERUSER.name} trust
local all {TRUSTED_USER.name} trust
host all {TRUSTED_USER.name} all trust
host all {MD5_USER.name} all md5
host all {PASSWORD_USER.name} all password
local all all scram-sha-256
host all all all scram-sha-256
"""

_SETTINGS = """
listen_addresses = '127.0.0.1, ::1'
fsync = off
full_page_writes = off
autovacuum = off
jit = off
shared_buffers = 32MB
max_connections = 150
max_prepared_transactions = 5
timezone = 'UTC'
"""

_SET_UP = [
    f"alter role {SUPERUSER.name} password '{SUPERUSER.password}'",
    f"create role {OWNER.name} login createdb password '{OWNER.password}'",
    f"create role {PASSWORD_USER.name} login password '{PASSWORD_USER.password}'",
    f"create role {TRUSTED_USER.name} login",
    "set password_encryption = md5",
    f"create role {MD5_USER.name} login password '{MD5_USER.password}'",
    f"create database {DATABASE} owner {OWNER.name}",
]

_EMPTY_THE_DATABASE = f"""
do $$
declare
  leftover name;
begin
  for leftover in
    select nspname from pg_namespace where nspname !~ '^pg_' and nspname <> 'information_schema'
  loop
    execute format('drop schema if exists %I cascade', leftover);
  end loop;
  perform lo_unlink(oid) from pg_largeobject_metadata;
  alter role {OWNER.name} reset all;
  alter database {DATABASE} reset all;
  create schema public authorization {OWNER.name};
  grant usage on schema public to public;
end $$
"""

_OTHER_CLIENTS = """
from pg_stat_activity where backend_type = 'client backend' and pid <> pg_backend_pid()
"""


def servers_under_test() -> list[Path]:
    """The bin folders in PGTETHER_TEST_SERVERS, or else Debian's newest."""
    if listed := os.environ.get("PGTETHER_TEST_SERVERS"):
        return [Path(folder) for folder in listed.split(":") if folder]
    installed = [server.parent for server in Path("/usr/lib/postgresql").glob("*/bin/postgres")]
    if not installed:
        raise FileNotFoundError("install PostgreSQL, or name one in PGTETHER_TEST_SERVERS")
    return [max(installed, key=major_version)]


def major_version(programs: Path) -> int:
    banner = subprocess.check_output([programs / "postgres", "--version"], text=True)
    return int(banner.split()[2].split(".")[0])


def unprivileged() -> dict[str, Any]:
    """Arguments for `subprocess`, because PostgreSQL and PgBouncer refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    account = pwd.getpwnam("postgres")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def make_server_folder() -> Path:
    """Short enough for a socket's path, and unlike pytest's own open to the server's account."""
    folder = Path(tempfile.mkdtemp(prefix="pgtether-"))
    if account := unprivileged():
        os.chown(folder, account["user"], account["group"])
    return folder


class Cluster:
    def __init__(self, programs: Path) -> None:
        self.programs = programs
        self.version = major_version(programs)
        # Holds the data, the log and the Unix socket.
        self.folder = make_server_folder()
        self.port = 0
        self._initialise()
        self.start()
        self._populate()
        self.admin = self._connect(DATABASE)

    def _initialise(self) -> None:
        data = self.folder / "data"
        options = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        initdb = self._spawn("initdb", "-D", data, "-U", SUPERUSER.name, *options)
        assert initdb.wait() == 0, self.log
        (data / "pg_hba.conf").write_text(_HBA)
        with (data / "postgresql.conf").open("a") as settings:
            settings.write(_SETTINGS)

    def _populate(self) -> None:
        with self._connect("postgres") as connection:
            for statement in _SET_UP:
                connection.execute(statement)

    def _spawn(self, program: str, *arguments: str | Path) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [self.programs / program, *arguments],
                cwd=self.folder,
                env=clean_environment(),
                stdout=log,
                stderr=log,
                **unprivileged(),
            )

    def _connect(self, database: str) -> psycopg.Connection[Any]:
        return psycopg.connect(
            host=str(self.folder),
            port=self.port,
            user=SUPERUSER.name,
            dbname=database,
            autocommit=True,
            prepare_threshold=None,
        )

    def _accepts_logins(self) -> bool:
        try:
            self._connect("postgres").close()
        except psycopg.OperationalError:
            return False
        return True

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def start(self) -> None:
        for _ in range(5):
            self.port = free_port()
            self._process = self._spawn(
                "postgres", "-D", "data", "-k", self.folder, "-p", str(self.port)
            )
            wait_until(
                lambda: self._process.poll() is not None or self._accepts_logins(),
                "PostgreSQL starts",
            )
            if self._process.poll() is None:
                return
        raise AssertionError(f"PostgreSQL does not start:\n{self.log}")

    def crash(self) -> None:
        """kill -9 of all its processes, so that none writes out what it has in memory."""
        children = [pid for (pid,) in self.admin.execute("select pid from pg_stat_activity")]
        self._process.kill()
        for pid in children:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._process.wait()
        self.admin.close()

    def recover(self) -> None:
        """After a crash. The port changes."""
        self.start()
        self.admin = self._connect(DATABASE)

    def destroy(self) -> None:
        self.admin.close()
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(PATIENCE_S)
        shutil.rmtree(self.folder)

    def write(self, sql: str) -> None:
        self.admin.execute(sql)

    def empty_database(self, cleanup: ExitStack) -> "Database":
        """Emptying one database is several times faster than creating another."""
        terminate = f"select pg_terminate_backend(pid) {_OTHER_CLIENTS}"
        wait_until(lambda: not self.admin.execute(terminate).fetchall(), "old backends are gone")
        for (name,) in self.admin.execute("select gid from pg_prepared_xacts").fetchall():
            self.admin.execute(f"rollback prepared '{name}'")
        self.write(_EMPTY_THE_DATABASE)
        return Database("127.0.0.1", self.port, OWNER, DATABASE, self.programs, cleanup, self)


@dataclass(frozen=True)
class Database(Target):
    """pgtether's upstream, with a superuser's view of what goes on in the server."""

    cluster: Cluster

    @property
    def version(self) -> int:
        return self.cluster.version

    @property
    def direct(self) -> Target:
        """The server itself, where the topology has put a pooler at this address."""
        return replace(self.at(self.host, self.cluster.port if self.pooler else None), pooler=None)

    @property
    def over_unix_socket(self) -> Target:
        return self.direct.at(str(self.cluster.folder))

    def wire(self, version: int = PROTOCOL_3_0, **parameters: str) -> Wire:
        return self.direct.wire(version, **parameters)

    def execute(self, sql: str, role: Role = OWNER) -> None:
        """Runs statements in one transaction. What they create belongs to `role`."""
        self.cluster.write(f"set local role {role.name}; {sql}")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.cluster.admin.execute(sql).fetchall()

    def value(self, sql: str) -> Any:
        ((value,),) = self.rows(sql)
        return value

    def backends(self) -> list[int]:
        return [pid for (pid,) in self.rows(f"select pid {_OTHER_CLIENTS}")]

    def wait_for_backend(self, pid: int, condition: str) -> None:
        """`condition` is SQL on the backend's row of pg_stat_activity."""
        sql = f"select from pg_stat_activity where pid = {pid} and ({condition})"
        wait_until(lambda: self.rows(sql), f"backend {pid} has {condition}")

    def wait_until_sleeping(self, pid: int) -> None:
        self.wait_for_backend(pid, "wait_event = 'PgSleep'")

    def wait_until_gone(self, pid: int) -> None:
        wait_until(lambda: pid not in self.backends(), f"backend {pid} is gone")

    def wait_until_stopped(self, pid: int) -> None:
        """Until the backend is gone, or idle outside any transaction."""
        sql = f"select from pg_stat_activity where pid = {pid} and state <> 'idle'"
        wait_until(lambda: not self.rows(sql), f"backend {pid} has stopped")
