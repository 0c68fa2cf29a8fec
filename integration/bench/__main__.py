"""Compares pgtether with a direct connection, PgBouncer and HAProxy, and prints Markdown."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from bench import report
from bench.clients import Bulk, Crowded, Latencies, Sample, Steady, Stream
from bench.idle import Idle
from bench.program import choose, own_database, run_program
from bench.routes import Route, Setup, open_routes
from bench.runaway import Runaway, Stopping
from bench.workloads import WORKLOADS, Workload, discard_inserted_rows, load_data
from harness.cluster import Database

Result = TypeVar("Result", Sample, Latencies)


def parse_options() -> tuple[argparse.Namespace, set[str]]:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=float, default=1, help="of each measurement; default: %(default)s"
    )
    parser.add_argument("--export-rows", type=int, default=10_000_000, help="default: %(default)s")
    parser.add_argument("--idle-sessions", type=int, default=10_000, help="default: %(default)s")
    options, names = choose(parser, {each.name: each.description for each in WORKLOADS})
    if options.idle_sessions < 100:
        parser.error("--idle-sessions must be at least 100")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above zero")
    return options, names


def interleave(
    routes: list[Route], rounds: int, measure: Callable[[Route], Result]
) -> dict[str, list[Result]]:
    """Each round starts one route further on, so that a drift in the machine favours none."""
    results: dict[str, list[Result]] = {route.name: [] for route in routes}
    for number in range(rounds):
        first = number % len(routes)
        for route in routes[first:] + routes[:first]:
            result = measure(route)
            results[route.name].append(result)
            print(f"  {number + 1} {route.name:10}{report.progress(result)}")
    return results


class Run:
    """Gathers the results of workloads, by kind and then by description."""

    def __init__(self, db: Database, options: argparse.Namespace) -> None:
        self._db = db
        self._options = options
        self._speed: dict[str, dict[str, list[Sample]]] = {}
        self._stopping: dict[str, Stopping] = {}
        self._memory: dict[str, dict[str, float]] = {}
        self._other_sections: list[str] = []

    def measure(self, workload: Workload) -> None:
        db, options, title = self._db, self._options, workload.description
        client = workload.client
        if isinstance(client, Steady | Bulk):
            with open_routes(db, workload.setup) as routes:
                sample = partial(self._sample, client)
                self._speed[title] = interleave(routes, options.rounds, sample)
        elif isinstance(client, Crowded):
            with open_routes(db, workload.setup) as routes:
                measure = partial(client.measure, db=db, seconds=options.seconds)
                latencies = interleave(routes, options.rounds, measure)
            self._other_sections.append(report.latency(title, latencies))
        elif isinstance(client, Runaway):
            self._stopping[title] = client.measure(db, options.rounds * options.seconds)
        elif isinstance(client, Stream):
            with open_routes(db, workload.setup) as (_, *relays):
                self._memory[title] = {each.name: client.added_memory(each) for each in relays}
        elif isinstance(client, Idle):
            sessions = client.make_room(options.idle_sessions)
            # HAProxy may still be counting the connection that found it listening.
            with open_routes(db, Setup(max_clients=sessions + 1, mock=True)) as (_, *relays):
                self._memory[f"Each of {sessions:,} idle sessions"] = {
                    each.name: client.bytes_each(each, sessions) for each in relays
                }
        else:
            figures = client.measure(db, options.export_rows, options.rounds)
            self._other_sections.append(report.exports(figures, options.export_rows))

    def _sample(self, client: Steady | Bulk, route: Route) -> Sample:
        discard_inserted_rows(self._db)
        return client.measure(route, self._db, self._options.seconds)

    def sections(self) -> list[str]:
        sections = [report.setting(self._db)]
        if self._speed:
            sections.append(report.speed(self._speed, self._options.rounds, self._options.seconds))
        if self._stopping:
            sections.append(report.stopping(self._stopping))
        if self._memory:
            sections.append(report.memory(self._memory))
        return sections + self._other_sections


def main() -> None:
    options, names = parse_options()
    with own_database() as db:
        load_data(db)
        run = Run(db, options)
        for workload in (each for each in WORKLOADS if each.name in names):
            print(workload.name)
            run.measure(workload)
        sections = run.sections()
    print("\n\n".join(sections))


if __name__ == "__main__":
    run_program(main)
