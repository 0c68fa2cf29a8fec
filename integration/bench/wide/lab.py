"""What a case of the wide benchmark is given, and how it is measured."""

import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Protocol

from bench.clients import ClientError
from bench.usage import cpu_seconds, peak_memory, reset_peak_memory
from harness.cluster import OWNER, SUPERUSER, Database
from harness.proxy import Proxy, Setting, binary, private_environment, start_proxy

GROWTH = 10


@dataclass(frozen=True)
class Cost:
    """Of one run. The CPU time and the memory are pgtether's own."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int


class Job(Protocol):
    def cost(self, seconds: float) -> Cost:
        """Runs at least once, and again until `seconds` have passed."""


def _repeat(run: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    while not times or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


@dataclass(frozen=True)
class Request:
    """Something asked of a pgtether that is running. `run` raises unless it succeeds."""

    pid: int
    run: Callable[[], object]

    def cost(self, seconds: float) -> Cost:
        reset_peak_memory(self.pid)
        before = cpu_seconds(self.pid)
        times = _repeat(self.run, seconds)
        cpu = cpu_seconds(self.pid) - before
        return Cost(median(times), cpu / len(times), peak_memory(self.pid))


@dataclass(frozen=True)
class Command:
    """A subcommand, from its start to its end."""

    folder: Path
    arguments: Sequence[str | Path]
    stdin: str = ""

    def cost(self, seconds: float) -> Cost:
        # A child of this process would start with its peak memory, but one of GNU time does not.
        usage = self.folder / "usage"
        timer = ["time", "--append", f"--output={usage}", "--format=%M"]

        def run() -> None:
            done = subprocess.run(
                [*timer, binary(), *self.arguments],
                input=self.stdin.encode(),
                cwd=self.folder,
                env=private_environment(self.folder),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                check=False,
            )
            if done.returncode != 0:
                raise ClientError(done.stderr.decode())

        before = _children_cpu_seconds()
        times = _repeat(run, seconds)
        cpu = _children_cpu_seconds() - before
        return Cost(
            median(times), cpu / len(times), max(map(int, usage.read_text().split())) * 1024
        )


def _children_cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


class Lab:
    """For one case at one size. All that it starts ends with `cleanup`."""

    def __init__(self, db: Database, cleanup: ExitStack) -> None:
        self.db = replace(db, cleanup=cleanup)
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))

    def serve(self, config: str | None = None, **settings: Setting) -> Proxy:
        return start_proxy(self.db, self.folder, settings, config)

    def use_tables(self, count: int) -> None:
        """Moves to a database of that many tables, of which a fifth are partitions of `event`."""
        name = f"tables_{count}"
        self.db = replace(self.db, database=name)
        if self.db.rows(f"select from pg_database where datname = '{name}'"):
            return
        self.db.cluster.admin.execute(f"create database {name} owner {OWNER.name}")
        # As a server comes, and unlike the harness's. A dear plan of a catalog query would show.
        self.db.cluster.admin.execute(f"alter database {name} set jit = on")
        columns = "(id bigint, customer_id bigint, amount int, placed_on date)"
        with self.db.connect() as owner:
            owner.execute(f"create table event {columns} partition by list (customer_id)")
            for number in range(count // 5):
                owner.execute(
                    f"create table event_{number} partition of event for values in ({number});"
                    + "".join(
                        f"create table {noun}_{number} {columns};"
                        for noun in ("invoice", "shipment", "customer_address", "stock_movement")
                    )
                )
        with replace(self.db, role=SUPERUSER).connect() as superuser:
            superuser.execute("analyze pg_class, pg_attribute, pg_inherits, pg_namespace")


@dataclass(frozen=True)
class Case:
    name: str
    interface: str
    description: str
    # The usual one, in the unit that the description ends with.
    size: int
    prepare: Callable[[Lab, int], Job]
