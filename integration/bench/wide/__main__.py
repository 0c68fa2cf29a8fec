"""Times each feature through each interface, at a usual size and at ten times that."""

import argparse
import contextlib
import sys

from bench import report
from bench.program import choose, own_database, run_program
from bench.wide import operating, texts, tools, wire
from bench.wide.lab import GROWTH, Case, Cost, Lab
from harness.cluster import Database

CASES = [*wire.CASES, *tools.CASES, *operating.CASES]


def measure(case: Case, db: Database, size: int, seconds: float) -> Cost:
    db.execute("truncate note")
    # Each proxy's log is printed at its end.
    cleanup = contextlib.ExitStack()
    with contextlib.redirect_stdout(None), contextlib.closing(cleanup):
        return case.prepare(Lab(db, cleanup), size).cost(seconds)


def cells(case: Case, usual: Cost, large: Cost) -> list[str]:
    pairs = [
        (usual.seconds * 1e3, large.seconds * 1e3),
        (usual.cpu_seconds * 1e3, large.cpu_seconds * 1e3),
        (usual.peak_bytes / 2**20, large.peak_bytes / 2**20),
    ]
    return [
        case.description,
        case.interface,
        f"{case.size:,} → {case.size * GROWTH:,}",
        *(f"{report.figure(before)} → {report.figure(after)}" for before, after in pairs),
        " / ".join(f"{after / before:.1f}" for before, after in pairs),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench --wide", description=__doc__)
    parser.add_argument(
        "--seconds", type=float, default=0.2, help="of each measurement; default: %(default)s"
    )
    listing = {case.name: f"{case.description} ({case.interface})" for case in CASES}
    options, names = choose(parser, listing)

    rows = []
    with own_database() as db:
        db.execute(texts.TABLES)
        for case in (case for case in CASES if case.name in names):
            usual, large = (measure(case, db, case.size * n, options.seconds) for n in (1, GROWTH))
            rows.append(cells(case, usual, large))
            print(f"{case.name:22}{' | '.join(rows[-1][2:])}", file=sys.stderr)
    print(
        f"Each at a usual size and at {GROWTH} times that, on {report.processor()}. The time is "
        "the client's, the server's work included.\n"
        "The CPU time and the peak memory are pgtether's.\n"
    )
    headings = ["Feature", "Through", "Size", "Time, ms", "CPU, ms", "Memory, MB", "Growth of each"]
    print(report.table(headings, rows))


if __name__ == "__main__":
    run_program(main)
