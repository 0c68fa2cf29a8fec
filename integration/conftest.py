"""Fixtures. A test that uses `db` or `serve` runs once for each server under test."""

import functools
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from subprocess import CompletedProcess

import pytest

pytest.register_assert_rewrite("harness")

from harness.cluster import (  # noqa: E402
    SUPERUSER,
    Cluster,
    Database,
    major_version,
    servers_under_test,
)
from harness.mcp import Mcp, StdioClient  # noqa: E402
from harness.pgbouncer import behind_pgbouncer  # noqa: E402
from harness.proxy import Proxy, Serve, Setting, run_pgtether, start_proxy  # noqa: E402
from harness.sanitizers import no_sanitizer_reports  # noqa: E402
from harness.standby import Standby  # noqa: E402
from harness.target import Target  # noqa: E402
from harness.topology import TOPOLOGY, Topology, exclusions, matches  # noqa: E402


def pytest_configure(config: pytest.Config) -> None:
    # A shell has its background jobs ignore these, and the programs under test would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    config.addinivalue_line(
        "markers", "one_server: the server's version cannot matter, so run on the first only"
    )


@functools.cache
def _server_id(programs: Path) -> str:
    return f"pg{major_version(programs)}"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "server_programs" in metafunc.fixturenames:
        servers = servers_under_test()
        if metafunc.definition.get_closest_marker("one_server"):
            servers = servers[:1]
        metafunc.parametrize("server_programs", servers, ids=_server_id)


def _why_not_applicable(test: pytest.Function) -> str | None:
    needed = "serve" if TOPOLOGY is Topology.POOLED_CLIENTS else "db"
    if needed not in test.fixturenames:
        return f"it does not use the fixture `{needed}`, so the topology would change nothing"
    return next((why for name, why in exclusions().items() if matches(name, test.nodeid)), None)


def pytest_runtest_setup(item: pytest.Function) -> None:
    if TOPOLOGY is not Topology.PLAIN and (why := _why_not_applicable(item)):
        pytest.skip(f"not applicable: {why}")


@pytest.fixture(autouse=True)
def _sanitizers_stay_silent() -> Iterator[None]:
    """Set up first and so torn down last, when each process has had its check for leaks."""
    with no_sanitizer_reports():
        yield


@pytest.fixture(scope="session")
def cluster_of() -> Iterator[Callable[[Path], Cluster]]:
    """Keeps one server of each version running, in whatever order a worker gets its tests."""
    with ExitStack() as running:

        @functools.cache
        def start(programs: Path) -> Cluster:
            cluster = Cluster(programs)
            running.callback(cluster.destroy)
            if TOPOLOGY is Topology.STANDBY:
                cluster = Standby(cluster)
                running.callback(cluster.destroy)
            return cluster

        yield start


@pytest.fixture
def db(cluster_of: Callable[[Path], Cluster], server_programs: Path) -> Iterator[Database]:
    """An empty database."""
    with ExitStack() as cleanup:
        database = cluster_of(server_programs).empty_database(cleanup)
        if TOPOLOGY is Topology.POOLED_SERVER:
            # With auth_user it also admits the roles that tests create.
            database = behind_pgbouncer(database, auth_user=SUPERUSER.name)
        yield database


@pytest.fixture
def serve(db: Database, tmp_path: Path) -> Serve:
    """Starts a proxy in front of `db`: `serve(max_rows=10, access="read-write")`."""

    def start(
        upstream: Target | None = None, config: str | None = None, **settings: Setting
    ) -> Proxy:
        folder = tmp_path / f"proxy{len(list(tmp_path.glob('proxy*')))}"
        folder.mkdir()
        proxy = start_proxy(upstream or db, folder, settings, config)
        return behind_pgbouncer(proxy) if TOPOLOGY is Topology.POOLED_CLIENTS else proxy

    return start


@pytest.fixture
def pgtether(tmp_path: Path) -> Callable[..., CompletedProcess[str]]:
    """Runs a subcommand in `tmp_path`: `pgtether("check", PGTETHER_MAX_ROWS="5")`."""
    return functools.partial(run_pgtether, tmp_path)


@pytest.fixture
def mcp(db: Database, tmp_path: Path) -> Mcp:
    """Starts `pgtether mcp` in front of `db`, and gives its client: `mcp(max_rows=10)`."""

    def start(
        upstream: Target | None = None, config: str | None = None, **settings: Setting
    ) -> StdioClient:
        folder = tmp_path / f"mcp{len(list(tmp_path.glob('mcp*')))}"
        folder.mkdir()
        return StdioClient(upstream or db, folder, settings, config)

    return start
