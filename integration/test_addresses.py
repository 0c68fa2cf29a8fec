"""Where the proxy listens, how it reaches the server, and whom the server's trust extends to."""

import os
import shutil
import subprocess

import pytest

from harness.cluster import OWNER, TRUSTED_USER, make_server_folder, unprivileged
from harness.messages import query, startup
from harness.network import OTHER_MACHINE, PrivateNetwork
from harness.proxy import start_proxy
from harness.relay import Relay
from harness.waiting import wait_until
from harness.wire import Wire


@pytest.fixture
def socket_file(db):
    folder = make_server_folder()
    db.cleanup.callback(shutil.rmtree, folder)
    return folder / ".s.PGSQL.6433"


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_upstream_over_tcp(db, serve, host):
    seen = serve(db.at(host)).wire().value("select host(inet_server_addr())")

    assert seen in ({"127.0.0.1", "::1"} if host == "localhost" else {host})


def test_upstream_over_a_unix_socket(db, serve):
    assert serve(db.over_unix_socket).wire().value("select inet_server_addr()") is None


@pytest.mark.parametrize("listen", ["[::1]:0", "localhost:0"])
def test_listening_on_tcp(serve, listen):
    assert serve(listen=listen).wire().value("select 1") == "1"


def test_listening_on_a_unix_socket(serve, socket_file):
    proxy = serve(listen=socket_file)

    assert proxy.host == str(socket_file.parent)
    assert proxy.psql("-c", "select 1").stdout == "1\n"


@pytest.mark.parametrize("family", ["ipv6", "unix"])
def test_cancel_travels_the_same_way(db, serve, socket_file, family):
    if family == "unix":
        client = serve(db.over_unix_socket, listen=socket_file).wire()
    else:
        client = serve(db.at("::1"), listen="[::1]:0").wire()
    client.send(query("select pg_sleep(60)"))
    db.wait_until_sleeping(client.pid)

    client.cancel()

    assert client.read_until("Z").summary == "T E(57014) Z(I)"


def assert_refused_as_unchallenged(greeting):
    assert greeting.summary == "FATAL(28000)"
    assert "allow_unchallenged" in greeting.error.text


class TestUnchallengedLogin:
    """What the server grants to the proxy's address or identity must not pass to others."""

    def test_client_on_this_machine_could_have_had_it_anyway(self, serve):
        assert serve().as_role(TRUSTED_USER).wire().value("select user") == TRUSTED_USER.name

    def test_tcp_client_does_not_inherit_a_unix_upstream(self, db, serve):
        assert_refused_as_unchallenged(serve(db.over_unix_socket).as_role(TRUSTED_USER).try_login())

    def test_operator_can_opt_in(self, db, serve):
        proxy = serve(db.over_unix_socket, config="allow_unchallenged: true")

        assert proxy.as_role(TRUSTED_USER).wire().value("select user") == TRUSTED_USER.name

    def test_unix_client_inherits_a_unix_upstream_only_as_the_same_user(
        self, db, serve, socket_file
    ):
        proxy = serve(db.over_unix_socket, listen=socket_file).as_role(TRUSTED_USER)

        assert proxy.wire().value("select user") == TRUSTED_USER.name

        # Only root can be a second user.
        if os.geteuid() == 0:
            socket_file.chmod(0o777)
            stranger = subprocess.run(
                [db.programs / "psql", "-Xc", "select 1"],
                env=proxy.environment,
                cwd="/",
                capture_output=True,
                text=True,
                check=False,
                **unprivileged(),
            )
            assert "allow_unchallenged" in stranger.stderr

    @pytest.fixture
    def log_in_from_afar(self, db, tmp_path):
        def log_in(role, config=None):
            network = PrivateNetwork(db.cleanup)
            upstream = Relay(db, listener=network.listen()).target
            proxy = start_proxy(
                upstream, tmp_path, {"listen": "0.0.0.0:0"}, config, launcher=network.launcher
            )
            client = Wire(lambda: network.dial(OTHER_MACHINE, proxy.port))
            db.cleanup.callback(client.close)
            return proxy.as_role(role).log_in(client)

        return log_in

    def test_other_machine_is_refused(self, log_in_from_afar):
        assert_refused_as_unchallenged(log_in_from_afar(TRUSTED_USER))

    def test_other_machine_is_welcome_with_a_password(self, log_in_from_afar):
        assert log_in_from_afar(OWNER).succeeded().status == "I"

    def test_other_machine_is_welcome_after_the_opt_in(self, log_in_from_afar):
        assert log_in_from_afar(TRUSTED_USER, "allow_unchallenged: true").succeeded().status == "I"

    def test_query_sent_ahead_of_a_refusal_never_runs(self, db, serve):
        db.execute("create sequence touched; grant all on touched to public")
        client = serve(db.over_unix_socket, access="read-write").open()

        client.send(
            startup([("user", TRUSTED_USER.name), ("database", db.database)]),
            query("select nextval('touched')"),
        )

        assert_refused_as_unchallenged(client.read_to_end())
        wait_until(lambda: not db.backends(), "the backend is gone")
        assert db.value("select is_called from touched") is False
