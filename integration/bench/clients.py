"""The clients that put load on a route, and how each is measured."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.routes import Route
from bench.usage import peak_memory, reset_peak_memory
from harness.cluster import Database
from harness.messages import query
from harness.waiting import PATIENCE_S, wait_until

_WARM_UP_S = 0.15


class ClientError(Exception):
    pass


@dataclass(frozen=True)
class Sample:
    per_second: float
    # The relay's own, for each transaction.
    cpu_us: float


@dataclass(frozen=True)
class _Reading:
    # On the wall clock, as pgbench's log is.
    time: float
    cpu_seconds: float

    @classmethod
    def of(cls, route: Route) -> "_Reading":
        return cls(time.time(), route.relay_cpu_seconds())


def _sample(transactions: int, start: _Reading, end: _Reading) -> Sample:
    if transactions == 0:
        raise ClientError("no transaction ended in the time measured; raise --seconds")
    return Sample(
        per_second=transactions / (end.time - start.time),
        cpu_us=(end.cpu_seconds - start.cpu_seconds) / transactions * 1e6,
    )


def _window(route: Route, seconds: float) -> tuple[_Reading, _Reading]:
    time.sleep(_WARM_UP_S)
    start = _Reading.of(route)
    time.sleep(seconds)
    return start, _Reading.of(route)


class _Log:
    """pgbench's. A line has a latency third, and the time at which it ended last."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def read(self, folder: Path) -> None:
        for log in folder.glob("pgbench_log.*"):
            self._lines += log.read_text().splitlines()

    def latencies(self, start: _Reading, end: _Reading) -> list[float]:
        """In seconds, of the transactions that ended between the two."""
        return [
            int(fields[2]) / 1e6
            for fields in map(str.split, self._lines)
            if start.time <= int(fields[-2]) + int(fields[-1]) / 1e6 < end.time
        ]


@dataclass(frozen=True)
class Steady:
    """pgbench, measured in a window that opens once every client is at work.

    pgbench's own figure would hold the start of every backend against PgBouncer, which connects to
    the server only at a client's first statement.
    """

    # A pgbench script. None is its default transaction.
    script: str | None
    clients: int = 1
    protocol: str = "simple"
    reconnect: bool = False

    def measure(self, route: Route, db: Database, seconds: float) -> Sample:
        with self.running(route, db, seconds) as log:
            start, end = _window(route, seconds)
        return _sample(len(log.latencies(start, end)), start, end)

    @contextlib.contextmanager
    def running(self, route: Route, db: Database, seconds: float) -> Iterator[_Log]:
        """Every client is at work inside the block. The log is filled after it."""
        log = _Log()
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            with subprocess.Popen(
                self._command(route, folder, seconds),
                cwd=folder,
                env=route.target.environment | {"PGAPPNAME": folder.name},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            ) as pgbench:
                try:
                    wait_until(
                        lambda: pgbench.poll() is not None or self._all_at_work(db, folder.name),
                        "every client is at work",
                    )
                    yield log
                finally:
                    # To pgbench this says that its time is up, so it ends cleanly.
                    pgbench.send_signal(signal.SIGALRM)
                errors = pgbench.communicate()[1]
            if pgbench.returncode != 0:
                # Every client repeats the same complaint.
                raise ClientError("\n".join(errors.splitlines()[:3]))
            log.read(folder)

    def _command(self, route: Route, folder: Path, seconds: float) -> list[str]:
        threads = min(self.clients, max(1, len(os.sched_getaffinity(0)) // 2))
        command = [
            str(route.target.programs / "pgbench"),
            "--no-vacuum",
            "--log",
            f"--time={int(seconds + 2 * PATIENCE_S)}",
            f"--client={self.clients}",
            f"--jobs={threads}",
            f"--protocol={self.protocol}",
        ]
        if self.reconnect:
            command.append("--connect")
        if self.script is not None:
            (folder / "script").write_text(self.script)
            command.append("--file=script")
        return command

    def _all_at_work(self, db: Database, application: str) -> bool:
        if self.reconnect:
            return True
        sql = (
            f"select from pg_stat_activity where application_name = '{application}' and query > ''"
        )
        return len(db.rows(sql)) >= self.clients


@dataclass(frozen=True)
class Latencies:
    seconds: list[float]
    # Of the other clients, since a relay could buy its latency by starving them.
    results_per_second: float


@dataclass(frozen=True)
class Crowded:
    """The latency of one client while others load the same relay."""

    measured: Steady
    crowd: Steady

    def measure(self, route: Route, db: Database, seconds: float) -> Latencies:
        with (
            self.crowd.running(route, db, seconds) as crowd,
            self.measured.running(route, db, seconds) as measured,
        ):
            start, end = _window(route, seconds)
        results = _sample(len(crowd.latencies(start, end)), start, end)
        return Latencies(measured.latencies(start, end), results.per_second)


@dataclass(frozen=True)
class Bulk:
    """One large statement, measured from the start of its client program to the end."""

    program: str
    arguments: tuple[str, ...]
    stdin: str = ""

    def measure(self, route: Route, db: Database, seconds: float) -> Sample:
        program = route.target.programs / self.program
        start = _Reading.of(route)
        result = route.target.run(program, *self.arguments, stdin=self.stdin, cwd=db.cluster.folder)
        end = _Reading.of(route)
        if result.returncode != 0:
            raise ClientError(result.stderr)
        return _sample(1, start, end)


@dataclass(frozen=True)
class Stream:
    """One result, read and thrown away, to see how much memory the relay takes on for it."""

    rows: int
    row_bytes: int

    def added_memory(self, route: Route) -> int:
        assert route.relay_pid is not None
        wire = route.target.wire()
        wire.ok("select 1")
        reset_peak_memory(route.relay_pid)
        before = peak_memory(route.relay_pid)

        sql = f"select repeat('x', {self.row_bytes}) from generate_series(1, {self.rows})"
        wire.send(query(sql))
        received = 0
        while (reply := wire.read()) and reply.kind != "Z":
            received += reply.kind == "D"
        if received != self.rows:
            raise ClientError(f"{received} of {self.rows} rows arrived")
        return peak_memory(route.relay_pid) - before
