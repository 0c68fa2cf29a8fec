"""Faults under load. `Load.finish` checks what must hold after each of them."""

import errno
import itertools
import re
import resource
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import cluster
from harness.link import Link
from harness.load import Load
from harness.mcp import http_port
from harness.messages import SSL_REQUEST, query, startup
from harness.principals import AGENT, ANALYST
from harness.proxy import binary, private_environment
from harness.redis_server import RedisServer

pytestmark = pytest.mark.one_server


def test_server_is_killed_and_restarted(db, tmp_path, monkeypatch):
    load = Load(db, tmp_path).start()
    monkeypatch.setattr(cluster, "free_port", lambda: db.port)

    for _ in range(2):
        db.cluster.crash()
        try:
            load.wait_for_setbacks("Connection refused", 5)
        finally:
            db.cluster.recover()
        load.wait_for_recovery()

    load.finish()


def test_upstream_stalls_and_then_swallows_connections(db, tmp_path):
    link = Link(db)
    settings = {"statement_timeout": "1s", "login_timeout": "1s"}
    load = Load(db, tmp_path, link.target, **settings).start()

    link.stall()
    load.wait_until(lambda: load.count_setbacks("statement_timeout"), "a statement times out")
    load.wait_for_setbacks("login_timeout")
    link.swallow_connections()
    load.wait_for_setbacks("login_timeout", 4)
    link.repair()

    load.finish()


def test_cancel_connections_are_refused(db, tmp_path):
    link = Link(db)
    load = Load(db, tmp_path, link.target).start()
    client = load.proxy.as_role(AGENT).wire()
    client.send(query("select pg_sleep(600)"))
    db.wait_until_sleeping(client.pid)

    link.refuse_connections()
    client.cancel()

    assert client.read_to_end().error.severity == "FATAL"
    client.close()
    load.proxy.wait_for_log("cannot send a cancel: Connection refused")
    db.wait_until_gone(client.pid)
    link.repair()
    load.finish()


def test_silent_clients_keep_no_one_out(db, tmp_path):
    load = Load(db, tmp_path, login_timeout="10min").start()
    proxy, web = load.proxy, load.proxy.at("127.0.0.1", http_port(load.proxy))
    seats = 100
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (4 * seats, 4 * seats))
    openings = [
        (proxy, b""),
        (proxy, SSL_REQUEST),
        (proxy, startup([("user", AGENT.name)])[:-1]),
        (proxy, startup([("user", AGENT.name)])),
        (web, b""),
        (web, b"POST /mcp HTTP/1.1\r\n"),
    ]

    with ExitStack() as crowd:
        for target, first_bytes in openings * 30:
            crowd.enter_context(target.dial()).sendall(first_bytes)
        proxy.wait_for_log("connections have not logged in")
        load.wait_for_recovery()
        assert proxy.open_descriptors() < load.descriptors_at_rest + seats + 40

    load.finish()
    load.assert_undisturbed()


def test_clients_that_stall_after_login_hold_up_no_one(db, tmp_path):
    load = Load(db, tmp_path).start()
    not_reading, idle, copying, trickling = (load.proxy.as_role(ANALYST).wire() for _ in range(4))

    not_reading.send(query("select repeat('x', 1 << 20) from generate_series(1, 300)"))
    idle.ok("begin")
    copying.send(query("copy entry from stdin"))
    trickling.send(query("select 'at last'")[:-1])

    for client in (not_reading, idle, copying):
        db.wait_until_stopped(client.pid)
    assert not not_reading.read_until().of("C")
    assert idle.read_to_end().error.sqlstate == "25P03"
    assert copying.read_until().error.sqlstate == "57014"
    assert trickling.exchange(b"\0").rows == [("at last",)]
    for client in (not_reading, idle, copying, trickling):
        client.close()
    load.finish()
    load.assert_undisturbed()


def test_no_descriptor_is_left(db, tmp_path):
    load = Load(db, tmp_path).start()
    pid = load.proxy.pid
    usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)

    resource.prlimit(pid, resource.RLIMIT_NOFILE, (load.descriptors_at_rest + 5, usual[1]))
    load.wait_until(lambda: "Too many open files" in load.proxy.log, "descriptors run short")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    assert "Too many open files" in load.proxy.try_reload()
    with load.proxy.dial():
        load.proxy.wait_for_log("cannot accept connections")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)

    load.finish()


def fill(ballast):
    with pytest.raises(OSError) as failure, ballast.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    assert failure.value.errno == errno.ENOSPC


@pytest.mark.parametrize(
    ("setting", "told"), [("audit", "the audit file is not taking"), ("state", "disk is full")]
)
def test_disk_is_full(db, tmp_path, setting, told):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = f'mount -t tmpfs -o size=16m none {disk} && exec "$@"'
    launcher = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    load = Load(db, tmp_path, launcher=launcher, **{setting: disk / setting}).start()
    ballast = Path(f"/proc/{load.proxy.pid}/root{disk}/ballast")

    fill(ballast)
    load.wait_for_setbacks(told, 5)
    # This opens the audit file anew, when it ends in mid-line.
    load.proxy.try_reload()
    load.wait_for_setbacks("retry in 1s", 5)
    ballast.unlink()

    load.finish()


def test_redis_is_lost(db, tmp_path):
    redis = RedisServer(tmp_path, db.cleanup)
    load = Load(db, tmp_path, state=redis.url).start()

    redis.call("script", "flush")
    load.wait_for_recovery()
    load.assert_undisturbed()
    redis.stop()
    load.wait_for_setbacks("state store is unavailable", 5)
    redis.start()
    load.wait_for_recovery()
    redis.process.send_signal(signal.SIGSTOP)
    load.wait_for_setbacks("no answer in", 5)
    redis.process.send_signal(signal.SIGCONT)

    load.finish()


def test_reloads_in_a_loop(db, tmp_path):
    load = Load(db, tmp_path).start()
    timeouts = itertools.count(30)

    for _ in range(30):
        load.proxy.reload(load.config(statement_timeout=f"{next(timeouts)}s"))
        assert "reload failed" in load.proxy.try_reload("max_row: 1")
        load.proxy.reload(load.config())

    load.finish()
    # A change of policy ends a continuation.
    load.assert_undisturbed("continuation_")


def test_nobody_reads_the_log(db, tmp_path):
    command = [binary(), "serve", "--upstream", db.bare_url, "--listen", "127.0.0.1:0"]
    environment = private_environment(tmp_path)
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as proxy:
        try:
            host, port = proxy.stderr.readline().split()[-1].decode().split(":")
            client = db.at(host, int(port)).wire()

            # Each is a line of the log, and together they are several times what a pipe holds.
            for _ in range(1000):
                assert client.query("create table t ()").error.from_proxy
            assert client.value("select 1") == "1"

            written = proxy.stderr.read1(1 << 20)
        finally:
            proxy.terminate()
        written += proxy.stderr.read()

    dropped = int(re.search(rb"(\d+) lines of the log were dropped", written)[1])
    assert dropped + written.count(b"readonly_violation") == 1000
