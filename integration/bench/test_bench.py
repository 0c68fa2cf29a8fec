"""Keeps the benchmark in working order. Figures from so short a run mean nothing."""

import subprocess
import sys
from pathlib import Path


def run_for_tables(module: str, *arguments: str) -> list[str]:
    result = subprocess.run(
        [sys.executable, "-m", module, *arguments],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return [line for line in result.stdout.splitlines() if line.startswith("|")]


def test_each_kind_of_workload_reaches_the_report() -> None:
    speed = ["audited-simple-1", "copy-to-tls", "connect-pooled"]
    workloads = [*speed, "crowded", "runaway-series", "memory-row", "memory-idle", "export"]
    options = ["--rounds=1", "--seconds=0.5", "--export-rows=1000", "--idle-sessions=100"]

    table_lines = run_for_tables("bench", *options, *workloads)

    five_headings = 10
    further_routes_and_ways_to_export = 3 + 2
    assert len(table_lines) == five_headings + len(workloads) + further_routes_and_ways_to_export


def test_each_interface_reaches_the_wide_report() -> None:
    cases = ["in-small", "stdio-columns", "http-columns", "start", "check"]

    heading = 2
    assert len(run_for_tables("bench.wide", "--seconds=0", *cases)) == heading + len(cases)
