"""The results as Markdown."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from bench.clients import Latencies, Sample
from bench.exports import COPY, Figures
from bench.routes import DIRECT, HAPROXY, PEERS, PGBOUNCER, PGTETHER
from bench.runaway import Stopping
from harness.cluster import Database
from harness.proxy import binary

_RELAYS = (*PEERS, PGTETHER)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _p99(seconds: Sequence[float]) -> float:
    return sorted(seconds)[len(seconds) * 99 // 100]


def progress(result: Sample | Latencies) -> str:
    if isinstance(result, Sample):
        return f"{figure(result.per_second):>9} /s{figure(result.cpu_us):>10} µs"
    return f"{len(result.seconds):>9,} reads, p99 {figure(_p99(result.seconds) * 1e3)} ms"


def _version(*command: str | Path) -> str:
    found = re.search(r"\d+(\.\d+)+", subprocess.check_output(command, text=True))
    return found[0] if found else "(unknown version)"


def processor() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else os.uname().machine


def setting(db: Database) -> str:
    return (
        f"pgtether {_version(binary(), '--version')}, "
        f"PgBouncer {_version('pgbouncer', '--version')}, "
        f"HAProxy {_version('haproxy', '-v')} and "
        f"PostgreSQL {_version(db.programs / 'postgres', '--version')}.\n"
        f"Client, relay and server share {len(os.sched_getaffinity(0))} cores ({processor()})."
    )


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    alignment = ["---"] + ["--:"] * (len(headings) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, alignment, *rows))


def _speed_cells(samples: Mapping[str, Sequence[Sample]]) -> list[str]:
    rate = {route: median(each.per_second for each in taken) for route, taken in samples.items()}
    cpu = {route: median(each.cpu_us for each in taken) for route, taken in samples.items()}
    peers = [peer for peer in PEERS if peer in samples]
    ratios = [
        rate[PGTETHER] / rate[DIRECT],
        rate[PGTETHER] / max(rate[peer] for peer in peers),
        cpu[PGTETHER] / cpu[PGBOUNCER],
        cpu[PGTETHER] / min(cpu[peer] for peer in peers),
    ]
    return [
        figure(rate[DIRECT]),
        *(
            f"{figure(rate[name])} / {figure(cpu[name])}" if name in rate else ""
            for name in _RELAYS
        ),
        *(f"{ratio:.2f}" for ratio in ratios),
    ]


def speed(
    results: Mapping[str, Mapping[str, Sequence[Sample]]], rounds: int, seconds: float
) -> str:
    """`results` holds the samples by workload, then by route."""
    legend = (
        "Transactions a second / the relay's own CPU microseconds for each; "
        f"medians of {rounds} x {seconds:g} s, interleaved.\n"
        f"The ratios are pgtether's. The best peer is the better of {PGBOUNCER} and {HAPROXY} "
        "by that measure."
    )
    ratios = ["Rate ÷ direct", "Rate ÷ best peer", f"CPU ÷ {PGBOUNCER}", "CPU ÷ best peer"]
    rows = [[workload, *_speed_cells(samples)] for workload, samples in results.items()]
    return legend + "\n\n" + table(["Workload", "Direct", *_RELAYS, *ratios], rows)


def latency(workload: str, results: Mapping[str, Sequence[Latencies]]) -> str:
    """A round has too few reads for a p99 of its own, so the rounds are taken together."""
    pooled = {
        route: [seconds for each in rounds for seconds in each.seconds]
        for route, rounds in results.items()
    }
    best = min(_p99(pooled[peer]) for peer in PEERS)
    rows = [
        [
            route,
            f"{len(seconds):,}",
            figure(median(seconds) * 1e3),
            figure(_p99(seconds) * 1e3),
            f"{_p99(seconds) / best:.2f}",
            figure(median(each.results_per_second for each in results[route])),
        ]
        for route, seconds in pooled.items()
    ]
    headings = ["Route", "Reads", "Median, ms", "p99, ms", "p99 ÷ best peer", "Large results / s"]
    return f"{workload}.\n\n" + table(headings, rows)


def stopping(results: Mapping[str, Stopping]) -> str:
    rows = [
        [
            workload,
            figure(median(each.limited) * 1e3),
            figure(median(each.stopped) * 1e3),
            f"{median(each.stopped) / median(each.limited):.2f}",
        ]
        for workload, each in results.items()
    ]
    legend = "A select that trips the default `max_rows`, until its backend is idle; medians."
    headings = ["Runaway", "Direct with `LIMIT 10001`, ms", "Stopped by pgtether, ms", "Ratio"]
    return legend + "\n\n" + table(headings, rows)


def memory(results: Mapping[str, Mapping[str, float]]) -> str:
    """`results` holds bytes by workload, then by route."""
    rows = [
        [workload, *(f"{added[relay] / 1024:,.1f} kB" for relay in _RELAYS)]
        for workload, added in results.items()
    ]
    legend = "What it adds to the relay's peak resident memory."
    return legend + "\n\n" + table(["Load", *_RELAYS], rows)


def exports(results: Mapping[str, Figures], count: int) -> str:
    rows = [
        [
            way,
            figure(median(each.seconds)),
            f"{median(each.seconds) / median(results[COPY].seconds):.2f}",
            f"{each.file_bytes // 1024:,} kB",
            f"{each.peak_bytes // 1024:,} kB" if each.peak_bytes else "",
        ]
        for way, each in results.items()
    ]
    legend = f"{count:,} rows of five columns to a file; medians. Only pgtether syncs its file."
    headings = ["Export", "Seconds", "Time ÷ `\\copy`", "File", "Peak memory"]
    return legend + "\n\n" + table(headings, rows)
