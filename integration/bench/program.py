"""What the benchmarks' command lines share."""

import argparse
import contextlib
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from fnmatch import filter as matching

from bench.clients import ClientError
from harness.cluster import Cluster, Database, servers_under_test


def choose(
    parser: argparse.ArgumentParser, workloads: Mapping[str, str]
) -> tuple[argparse.Namespace, set[str]]:
    """Parses the command line, whose patterns pick among names that have these descriptions."""
    listing = (f"  {name:22}{description}" for name, description in workloads.items())
    parser.epilog = "\n".join(["workloads:", *listing])
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument(
        "patterns", nargs="*", default=["*"], metavar="WORKLOAD", help="a name, or one like 'read*'"
    )
    options = parser.parse_args()
    chosen: set[str] = set()
    for pattern in options.patterns:
        if not (names := matching(workloads, pattern)):
            parser.error(f"no workload matches {pattern}; --help lists them")
        chosen.update(names)
    return options, chosen


@contextlib.contextmanager
def own_database() -> Iterator[Database]:
    """Meanwhile, progress and the proxy's log go to the standard error, away from the report."""
    with contextlib.redirect_stdout(sys.stderr), contextlib.ExitStack() as cleanup:
        cluster = Cluster(servers_under_test()[0])
        cleanup.callback(cluster.destroy)
        yield cluster.empty_database(cleanup)


def run_program(main: Callable[[], None]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except ClientError as error:
        sys.exit(f"a client failed: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
