"""The four ways from a client to the server. Each relay has one thread, and no TLS upstream."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from bench.usage import cpu_seconds
from harness.cluster import OWNER, TRUSTED_USER, Database, make_server_folder, unprivileged
from harness.pgbouncer import start_pgbouncer
from harness.proxy import Setting, start_proxy
from harness.stand_in import StandIn
from harness.target import Role, Target
from harness.tls import Authority, Identity
from harness.waiting import free_port, wait_until

DIRECT = "direct"
PGBOUNCER = "PgBouncer"
HAPROXY = "HAProxy"
PGTETHER = "pgtether"
PEERS = (PGBOUNCER, HAPROXY)

_AGENT = Role("agent", "a-secret-for-the-benchmark")

# Out of every workload's reach, but all on, so that the proxy still counts and times everything.
_RAISED_BUDGETS: dict[str, Setting] = {
    "max_rows": 100_000_000,
    "max_bytes": "8GB",
    "max_rows_changed": 100_000_000,
    "statement_timeout": "2min",
}

_HAPROXY_CONFIG = """
global
  nbthread 1
  maxconn {max_clients}
listen postgres
  mode tcp
  bind 127.0.0.1:{port}
  timeout connect 10s
  timeout client 2m
  timeout server 2m
  server postgres {server}
"""


class Login(Enum):
    # No password, where the workload is not about logging in.
    TRUST = auto()
    # SCRAM, and a new backend for each client.
    SCRAM = auto()
    # SCRAM with the relay, which hands out a backend that it has kept.
    POOLED = auto()


@dataclass(frozen=True)
class Setup:
    access: str = "read-only"
    login: Login = Login.TRUST
    audit: bool = False
    # Required between the client and the relay.
    tls: bool = False
    max_clients: int = 100
    # Whether a mock takes the server's place behind the relays.
    mock: bool = False


@dataclass(frozen=True)
class Route:
    name: str
    target: Target
    # The process between the client and the server, if there is one.
    relay_pid: int | None = None

    def relay_cpu_seconds(self) -> float:
        return cpu_seconds(self.relay_pid) if self.relay_pid else 0.0


@contextlib.contextmanager
def open_routes(db: Database, setup: Setup) -> Iterator[list[Route]]:
    """Starts fresh relays, so that no workload inherits the buffers or the pool of another."""
    with contextlib.ExitStack() as cleanup:
        folder = make_server_folder()
        cleanup.callback(shutil.rmtree, folder)
        role = TRUSTED_USER if setup.login is Login.TRUST else OWNER
        server = replace(db, role=role, cleanup=cleanup)
        identity = _certify(folder) if setup.tls else None

        def upstream() -> Database:
            return replace(server, port=StandIn(server).target.port) if setup.mock else server

        relays = [_pgbouncer(upstream(), folder, setup, identity)]
        # HAProxy can neither pool nor answer PostgreSQL's request for TLS.
        if setup.login is not Login.POOLED and not setup.tls:
            relays.append(_haproxy(upstream(), folder, setup))
        relays.append(_pgtether(upstream(), folder, setup, identity))
        for relay in relays:
            _check_scheduling(relay)
        yield [Route(DIRECT, server), *relays]


def _check_scheduling(relay: Route) -> None:
    """With sched_autogroup, Linux shares the processors among sessions before processes."""
    assert relay.relay_pid is not None
    assert os.getsid(relay.relay_pid) == os.getsid(0), f"{relay.name} has a session of its own"
    nice = os.getpriority(os.PRIO_PROCESS, relay.relay_pid)
    assert nice == os.getpriority(os.PRIO_PROCESS, 0), f"{relay.name} has a priority of its own"


def _certify(folder: Path) -> Identity:
    identity = Authority(folder).issue("relay")
    if account := unprivileged():
        os.chown(identity.key, account["user"], account["group"])
    return identity


def _pgbouncer(server: Database, folder: Path, setup: Setup, identity: Identity | None) -> Route:
    # Given the plain password, PgBouncer would derive the SCRAM keys anew at every login.
    verifier = server.value(
        f"select rolpassword from pg_authid where rolname = '{server.role.name}'"
    )
    users, pid_file = folder / "users", folder / "pgbouncer.pid"
    users.write_text(f'"{server.role.name}" "{verifier or ""}"\n')
    tls = {}
    if identity:
        tls = {
            "client_tls_sslmode": "require",
            "client_tls_cert_file": str(identity.cert),
            "client_tls_key_file": str(identity.key),
        }
    target = start_pgbouncer(
        server,
        auth_type="trust" if setup.login is Login.TRUST else "scram-sha-256",
        auth_file=str(users),
        pidfile=str(pid_file),
        pool_mode="session",
        pkt_buf="65536",
        default_pool_size=str(setup.max_clients),
        max_client_conn=str(setup.max_clients),
        # Backends with warm caches would flatter it beside the routes that get new ones.
        server_lifetime="3600" if setup.login is Login.POOLED else "0",
        log_connections="0",
        log_disconnections="0",
        **tls,
    )
    return Route(PGBOUNCER, target, int(pid_file.read_text()))


def _haproxy(server: Target, folder: Path, setup: Setup) -> Route:
    target = server.at("127.0.0.1", free_port())
    config = folder / "haproxy.cfg"
    config.write_text(
        _HAPROXY_CONFIG.format(
            max_clients=setup.max_clients, port=target.port, server=server.address
        )
    )
    process = subprocess.Popen(["haproxy", "-db", "-f", config])
    server.cleanup.callback(process.wait)
    server.cleanup.callback(process.kill)
    wait_until(lambda: _accepts_connections(target), "HAProxy listens")
    return Route(HAPROXY, target, process.pid)


def _accepts_connections(target: Target) -> bool:
    try:
        target.dial().close()
    except ConnectionRefusedError:
        return False
    return True


def _pgtether(server: Target, folder: Path, setup: Setup, identity: Identity | None) -> Route:
    settings: dict[str, Setting] = {
        **_RAISED_BUDGETS,
        "access": setup.access,
        "max_connections": setup.max_clients,
        "max_concurrent": setup.max_clients,
    }
    if setup.audit:
        settings |= {"audit": folder / "audit.jsonl"}
    if identity:
        settings |= {"tls_cert": identity.cert, "tls_key": identity.key, "tls_require": True}
    if setup.login is not Login.POOLED:
        proxy = start_proxy(server, folder, settings)
        return Route(PGTETHER, proxy, proxy.pid)
    settings |= {"upstream": server.url, "secret": _AGENT.password}
    proxy = start_proxy(server, folder, settings)
    return Route(PGTETHER, proxy.as_role(_AGENT), proxy.pid)
