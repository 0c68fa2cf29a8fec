"""The ways to bound a query. Each sets itself up, and returns where clients go and its client."""

import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psycopg

from harness.cluster import Database
from harness.proxy import start_proxy
from harness.target import Target

MAX_ROWS = 100
TIMEOUT = "2s"


@dataclass(frozen=True)
class Outcome:
    rows: int = 0
    error: str | None = None


# Runs a query, and leaves the connection open as a tool that waits for its next call would.
Client = Callable[[Target, str], Outcome]


def _psycopg(target: Target, sql: str, cap: int | None, cursor_name: str = "") -> Outcome:
    connection = target.connect(autocommit=not cursor_name)
    cursor = connection.cursor(cursor_name)
    try:
        cursor.execute(sql)
        return Outcome(len(cursor.fetchmany(cap) if cap else cursor.fetchall()))
    except psycopg.Error as error:
        return Outcome(error=error.sqlstate or "no connection")


def fetch_all(target: Target, sql: str) -> Outcome:
    return _psycopg(target, sql, cap=None)


def fetch_many(target: Target, sql: str) -> Outcome:
    return _psycopg(target, sql, MAX_ROWS)


def server_side_cursor(target: Target, sql: str) -> Outcome:
    return _psycopg(target, sql, MAX_ROWS, cursor_name="capped")


def set_max_rows(target: Target, sql: str) -> Outcome:
    login = f"user={target.role.name}&password={target.role.password}"
    url = f"jdbc:{target.bare_url}/{target.database}?{login}"
    program = [
        "java",
        "-cp",
        "/usr/share/java/postgresql.jar",
        str(Path(__file__).parent / "Capped.java"),
    ]
    process = target.cleanup.enter_context(
        subprocess.Popen(
            [*program, url, str(MAX_ROWS), sql],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
    )
    assert process.stdout
    kind, value = process.stdout.readline().split()
    return Outcome(int(value)) if kind == "rows" else Outcome(error=value)


def nothing(db: Database, server: Target) -> Target:
    return server


def session_timeout(db: Database, server: Target) -> Target:
    db.execute(f"alter role {db.role.name} set statement_timeout = '{TIMEOUT}'")
    db.cleanup.callback(db.execute, f"alter role {db.role.name} reset statement_timeout")
    return server


def pgtether(db: Database, server: Target) -> Target:
    folder = Path(db.cleanup.enter_context(tempfile.TemporaryDirectory()))
    return start_proxy(server, folder, {"max_rows": MAX_ROWS, "statement_timeout": TIMEOUT})


@dataclass(frozen=True)
class Guard:
    name: str
    set_up: Callable[[Database, Target], Target]
    client: Client


GUARDS = [
    Guard("Session timeout", session_timeout, fetch_all),
    Guard("psycopg `fetchmany`", nothing, fetch_many),
    Guard("psycopg server-side cursor", nothing, server_side_cursor),
    Guard("JDBC `setMaxRows`", nothing, set_max_rows),
    Guard("pgtether", pgtether, fetch_all),
]
