"""How soon a select that would not end is stopped, against one that asks for no more rows."""

import time
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from psycopg import pq

from bench.clients import ClientError
from harness.cluster import TRUSTED_USER, Database
from harness.proxy import start_proxy

_DEFAULT_MAX_ROWS = 10_000


@dataclass
class Stopping:
    """In seconds."""

    limited: list[float] = field(default_factory=list)
    stopped: list[float] = field(default_factory=list)


def _timed(connection: pq.abc.PGconn, sql: str, sqlstate: bytes | None) -> float:
    """libpq returns at ReadyForQuery, which follows the error only once the backend is idle."""
    start = time.perf_counter()
    result = connection.exec_(sql.encode())
    seconds = time.perf_counter() - start
    if result.error_field(pq.DiagnosticField.SQLSTATE) != sqlstate:
        raise ClientError(result.error_message.decode() or f"{sql} was not stopped")
    return seconds


@dataclass(frozen=True)
class Runaway:
    sql: str

    def measure(self, db: Database, seconds: float) -> Stopping:
        # The proxy's log, which is printed at its end, has a line for every trip.
        with redirect_stdout(None), ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(TemporaryDirectory()))
            server = replace(db, role=TRUSTED_USER, cleanup=cleanup)
            direct = server.connect().pgconn
            proxied = start_proxy(server, folder, {}).connect().pgconn
            state = f"select state from pg_stat_activity where pid = {proxied.backend_pid}"

            times = Stopping()
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                limited = f"{self.sql} limit {_DEFAULT_MAX_ROWS + 1}"
                times.limited.append(_timed(direct, limited, None))
                times.stopped.append(_timed(proxied, self.sql, b"54000"))
                if db.value(state) != "idle":
                    raise ClientError("the backend was still at work after the error")
        return times
