"""Prints the tables of docs/timeouts-and-caps.md."""

import contextlib
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import psycopg

from bounds.guards import GUARDS, MAX_ROWS, Client, Guard, Outcome
from harness.cluster import SUPERUSER, Cluster, Database, servers_under_test
from harness.relay import Relay
from harness.target import Target
from harness.waiting import wait_until

DEMO_SCHEMA = Path(__file__).parents[2] / "scripts/lib/demo/schema.sql"
WAIT_S = 5

LARGE = "select * from events"
PACKED = "select json_agg(events) from events"
SLOW = "select count(*) from events a, events b where a.payload < b.payload"

BOUNDS = {"57014": "timeout", "54000": "budget"}


@dataclass(frozen=True)
class Observation:
    # None if the client is still waiting.
    outcome: Outcome | None
    rows_sent: int
    backend: str
    table_is_free: bool

    @property
    def bound(self) -> str:
        if self.outcome and self.outcome.error:
            return f"{BOUNDS[self.outcome.error]} ({self.outcome.error})"
        return "cap, silently" if self.outcome and self.outcome.rows == MAX_ROWS else "none"

    @property
    def result(self) -> str:
        if self.outcome is None:
            return f"still waiting after {WAIT_S} s"
        if self.outcome.error:
            return "an error"
        return f"{self.outcome.rows:,} row{'s' * (self.outcome.rows != 1)}"


def lifting_the_timeout(target: Target, sql: str) -> Outcome:
    connection = target.connect()
    connection.execute("set statement_timeout = 0")
    try:
        return Outcome(len(connection.execute(sql).fetchall()))
    except psycopg.Error as error:
        return Outcome(error=error.sqlstate)


def can_lock_the_table(db: Database) -> bool:
    try:
        db.execute("lock table events nowait", SUPERUSER)
    except psycopg.errors.LockNotAvailable:
        return False
    return True


def observe(cluster_db: Database, guard: Guard, client: Client, sql: str) -> Observation:
    others = "from pg_stat_activity where pid <> pg_backend_pid() and datname = current_database()"
    with contextlib.ExitStack() as cleanup, ThreadPoolExecutor(1) as thread:
        db = replace(cluster_db, cleanup=cleanup)
        relay = Relay(db)
        answer = thread.submit(client, guard.set_up(db, relay.target), sql)
        wait_until(db.backends, "the client has connected")
        try:
            outcome = answer.result(WAIT_S)
        except TimeoutError:
            outcome = None
        # The proxy may answer before the server has stopped.
        time.sleep(0.5)
        states = [state for (state,) in db.rows(f"select state {others}")]
        seen = Observation(
            outcome, relay.rows_of_last_result, ", ".join(states) or "gone", can_lock_the_table(db)
        )
        wait_until(
            lambda: not db.rows(f"select pg_terminate_backend(pid) {others}"),
            "the work has ended",
        )
    return seen


def table(*rows: Sequence[str]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def first_client(db: Database, sql: str) -> str:
    rows = []
    for guard in GUARDS:
        seen = observe(db, guard, guard.client, sql)
        lock = "yes" if seen.table_is_free else "no"
        rows.append(
            [guard.name, seen.bound, seen.result, f"{seen.rows_sent:,}", seen.backend, lock]
        )
    headings = ["Guard", "Bound that fired", "Client got", "Rows that left the server"]
    return f"`{sql}`\n\n" + table([*headings, "Backend then", "Table can be locked"], *rows)


def second_client(db: Database) -> str:
    rows = [
        [
            guard.name,
            *(observe(db, guard, lifting_the_timeout, sql).result for sql in (LARGE, SLOW)),
        ]
        for guard in GUARDS
    ]
    return table(["Guard", "The large query", "The slow query"], *rows)


def main() -> None:
    # The proxy's log stays out of the report.
    with contextlib.redirect_stdout(sys.stderr), contextlib.ExitStack() as cleanup:
        cluster = Cluster(servers_under_test()[0])
        cleanup.callback(cluster.destroy)
        db = cluster.empty_database(cleanup)
        db.as_role(SUPERUSER).psql(
            "-v", "ON_ERROR_STOP=1", "-f", str(DEMO_SCHEMA)
        ).check_returncode()
        db.execute(f"grant select on events to {db.role.name}", SUPERUSER)
        # One backend a query keeps its state plain to read.
        db.execute(f"alter role {db.role.name} set max_parallel_workers_per_gather = 0")
        sections = [f"PostgreSQL {db.value('show server_version')}, psycopg {psycopg.__version__}"]
        sections += [first_client(db, sql) for sql in (LARGE, PACKED, SLOW)]
        sections.append(second_client(db))
    print("\n\n".join(sections))


if __name__ == "__main__":
    main()
