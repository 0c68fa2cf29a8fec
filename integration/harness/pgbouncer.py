"""PgBouncer in front of a target."""

import os
import shutil
import subprocess
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import pytest

from harness.cluster import (
    MD5_USER,
    OWNER,
    PASSWORD_USER,
    SUPERUSER,
    make_server_folder,
    unprivileged,
)
from harness.messages import PROTOCOL_3_0, SYNC
from harness.principals import AGENT, ANALYST, AUDITOR
from harness.target import Role, Target
from harness.waiting import PATIENCE_S, free_port, wait_until
from harness.wire import Wire

_CONSOLE = Role("console", "console-s3cret")
_USERS = (_CONSOLE, SUPERUSER, OWNER, MD5_USER, PASSWORD_USER, AGENT, ANALYST, AUDITOR)

_PASSED_ON = {
    "application_name",
    "client_encoding",
    "datestyle",
    "standard_conforming_strings",
    "timezone",
}

_AnyTarget = TypeVar("_AnyTarget", bound=Target)


def _program() -> str:
    path = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
    if path is None:
        raise FileNotFoundError("install pgbouncer")
    return path


def start_pgbouncer(server: Target, **settings: str) -> Target:
    """Pools sessions unless `settings` say otherwise, until the test ends."""
    folder = make_server_folder()
    server.cleanup.callback(shutil.rmtree, folder)
    roles = {role.name: role.password for role in (*_USERS, server.role)}
    (folder / "users").write_text("".join(f'"{name}" "{roles[name]}"\n' for name in roles))
    for _ in range(5):
        port = free_port()
        _configure(folder, server, {"listen_port": str(port)} | settings)
        if _run(folder, server):
            return server.at("127.0.0.1", port)
    raise AssertionError(f"PgBouncer does not start:\n{(folder / 'log').read_text()}")


def _configure(folder: Path, server: Target, settings: dict[str, str]) -> None:
    defaults = {
        "listen_addr": "127.0.0.1",
        "unix_socket_dir": "",
        "auth_type": "scram-sha-256",
        "auth_file": "users",
    }
    lines = ["[databases]", f"* = host={server.host} port={server.port}", "[pgbouncer]"]
    lines += [f"{key} = {value}" for key, value in (defaults | settings).items()]
    (folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")


def _run(folder: Path, server: Target) -> bool:
    log = folder / "log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [_program(), "pgbouncer.ini"], cwd=folder, stderr=output, **unprivileged()
        )
    server.cleanup.callback(_stop, process, log)
    wait_until(
        lambda: "process up" in log.read_text() or process.poll() is not None, "PgBouncer starts"
    )
    return process.poll() is None


def _stop(process: subprocess.Popen[bytes], log: Path) -> None:
    if process.poll() is not None:
        print(f"PgBouncer ended with status {process.returncode}:\n{log.read_text()[-2000:]}")
    process.kill()
    process.wait(PATIENCE_S)


@dataclass(frozen=True)
class _PgBouncer:
    console: Wire
    console_turn: threading.Lock = field(default_factory=threading.Lock)

    def expect(self, parameters: list[str], version: int) -> None:
        if version != PROTOCOL_3_0:
            pytest.skip("not applicable: PgBouncer speaks only version 3.0 of the protocol")
        if not _PASSED_ON.issuperset(name.lower() for name in parameters):
            pytest.skip("not applicable: PgBouncer refuses all but five start-up parameters")

    def see_past(self, client: Wire) -> None:
        if (pid := self._linked_backend(client)) is None:
            # PgBouncer picks a server only once it has something to send.
            client.exchange(SYNC).succeeded()
            pid = self._linked_backend(client)
        assert pid is not None
        client.pid = pid
        client.pooler_farewell = "server conn crashed?"

    def _linked_backend(self, client: Wire) -> int | None:
        """SHOW FDS gives each socket's process id and cancel key as one number."""
        with self.console_turn:
            rows = [row for row in self.console.ok("show fds").rows if row[1] != "pooler"]
        pids = {row[0]: int(row[6] or 0) >> 32 & 0xFFFFFFFF for row in rows}
        (link,) = (row[7] for row in rows if row[1] == "client" and pids[row[0]] == client.key_pid)
        return pids.get(link)


def behind_pgbouncer(target: _AnyTarget, **settings: str) -> _AnyTarget:
    """The same target, at the address of a PgBouncer that leads to it."""
    pooler = start_pgbouncer(
        target,
        admin_users=_CONSOLE.name,
        # JDBC sends it.
        ignore_startup_parameters="extra_float_digits",
        # Tests watch a client's backend come and go with it.
        server_lifetime="0",
        default_pool_size="100",
        max_client_conn="2000",
        **settings,
    )
    console = pooler.as_role(_CONSOLE).in_database("pgbouncer").wire()
    return replace(target, host=pooler.host, port=pooler.port, pooler=_PgBouncer(console))
