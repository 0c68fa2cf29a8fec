"""Something that a client can log in to: the server, the proxy, a pooler or a relay."""

import os
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

import psycopg

from harness.messages import PROTOCOL_3_0, startup
from harness.replies import Replies
from harness.wire import Wire

CLIENT_TIMEOUT_S = 100


@dataclass(frozen=True)
class Role:
    name: str
    password: str


def clean_environment() -> dict[str, str]:
    """No PG*, PGTETHER_* or DATABASE_URL of the developer's reaches a program under test."""
    kept = ("PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS", "LLVM_PROFILE_FILE")
    return {"LC_ALL": "C.UTF-8"} | {name: os.environ[name] for name in kept if name in os.environ}


class Pooler(Protocol):
    def expect(self, parameters: list[str], version: int) -> None:
        """Ends the test as not applicable if the pooler cannot carry such a login."""

    def see_past(self, client: Wire) -> None:
        """Tells a client that has logged in what the pooler would hide from it."""


@dataclass(frozen=True)
class Target:
    # An address, a host name, or the folder of a Unix socket.
    host: str
    port: int
    role: Role
    database: str
    # The folder of the psql and pg_dump that belong to the server behind this target.
    programs: Path
    # Closes every connection when the test ends.
    cleanup: ExitStack
    # Set where the topology has put one on the way to the server.
    pooler: Pooler | None = field(default=None, kw_only=True)

    def at(self, host: str, port: int | None = None) -> "Target":
        login = self.role, self.database
        return Target(
            host, port or self.port, *login, self.programs, self.cleanup, pooler=self.pooler
        )

    def as_role(self, role: Role) -> "Target":
        return replace(self.at(self.host), role=role)

    def in_database(self, database: str) -> "Target":
        return replace(self.at(self.host), database=database)

    @property
    def address(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else quote(self.host, safe="")
        return f"{host}:{self.port}"

    @property
    def bare_url(self) -> str:
        """With no credentials and no database."""
        return f"postgresql://{self.address}"

    @property
    def url(self) -> str:
        credentials = f"{self.role.name}:{quote(self.role.password, safe='')}"
        return f"postgresql://{credentials}@{self.address}/{self.database}"

    @property
    def environment(self) -> dict[str, str]:
        return clean_environment() | {
            "PGHOST": self.host,
            "PGPORT": str(self.port),
            "PGUSER": self.role.name,
            "PGPASSWORD": self.role.password,
            "PGDATABASE": self.database,
            "DATABASE_URL": self.url,
        }

    def dial(self) -> socket.socket:
        if self.host.startswith("/"):
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(f"{self.host}/.s.PGSQL.{self.port}")
        else:
            connection = socket.create_connection((self.host, self.port))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def open(self) -> Wire:
        """A connection on which nothing has been sent."""
        wire = Wire(self.dial)
        self.cleanup.callback(wire.close)
        return wire

    def log_in(
        self, wire: Wire, *parameters: tuple[str, str], version: int = PROTOCOL_3_0
    ) -> Replies:
        if self.pooler:
            self.pooler.expect([name for name, _ in parameters], version)
        identity = [("user", self.role.name), ("database", self.database)]
        packet = startup([*identity, *parameters], version)
        return wire.log_in(packet, self.role.name, self.role.password)

    def try_login(self, *parameters: tuple[str, str], version: int = PROTOCOL_3_0) -> Replies:
        return self.log_in(self.open(), *parameters, version=version)

    def wire(self, version: int = PROTOCOL_3_0, **parameters: str) -> Wire:
        """A raw client that has logged in."""
        wire = self.open()
        assert self.log_in(wire, *parameters.items(), version=version).succeeded().status == "I"
        if self.pooler:
            self.pooler.see_past(wire)
        return wire

    def connect(self, autocommit: bool = True, **options: Any) -> psycopg.Connection[Any]:
        connection = psycopg.connect(self.url, autocommit=autocommit, **options)
        self.cleanup.callback(connection.close)
        return connection

    def run(
        self, *command: str | Path, stdin: str = "", cwd: Path | None = None, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        """Runs a client program with PG* and DATABASE_URL pointing here."""
        return subprocess.run(
            command,
            input=stdin,
            cwd=cwd,
            env=self.environment | variables,
            capture_output=True,
            text=True,
            timeout=CLIENT_TIMEOUT_S,
            check=False,
        )

    def psql(
        self, *arguments: str, stdin: str = "", **variables: str
    ) -> subprocess.CompletedProcess[str]:
        return self.run(
            self.programs / "psql", "-XAt", *arguments, stdin=stdin, cwd=None, **variables
        )

    def pg_dump(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.run(self.programs / "pg_dump", *arguments)
