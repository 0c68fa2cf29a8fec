"""TLS towards clients and towards the server, and what it means for SCRAM and for cancels."""

import functools
import hashlib
import shutil
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlencode

import psycopg
import pytest

from harness.cluster import OWNER
from harness.messages import GSSENC_REQUEST, SSL_REQUEST, cancel_request, query, startup
from harness.principals import AGENT, principal
from harness.proxy import as_yaml
from harness.relay import Relay
from harness.tls import (
    BY_CERTIFICATE,
    PLAIN_ONLY,
    TLS_ONLY,
    Authority,
    TlsCluster,
    open_over_tls,
)
from harness.waiting import PATIENCE_S

USES_TLS = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
one_server = pytest.mark.one_server


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("trusted"))


@pytest.fixture(scope="session")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("strange"))


@pytest.fixture(scope="session")
def tls(authority):
    """The proxy's `tls` key."""
    return vars(authority.issue("proxy"))


@pytest.fixture(scope="session")
def tls_cluster_of(authority):
    with ExitStack() as running:

        @functools.cache
        def start(programs):
            cluster = TlsCluster(programs, authority)
            running.callback(cluster.destroy)
            return cluster

        yield start


@pytest.fixture
def db(tls_cluster_of, server_programs):
    with ExitStack() as cleanup:
        yield tls_cluster_of(server_programs).empty_database(cleanup)


def url(target, **parameters):
    return f"{target.url}?{urlencode(parameters)}"


def as_agent(serve, upstream, **keys):
    return serve(config=as_yaml(upstream=upstream, principals=principal(AGENT), **keys)).as_role(
        AGENT
    )


def logged_in(target, root, **options):
    client = open_over_tls(target, root, **options)
    assert target.log_in(client).succeeded().status == "I"
    return client


def is_turned_away(target, root, **options):
    """In TLS 1.3 a client hears only after its handshake that the other side has refused it."""
    with suppress(ssl.SSLError, ConnectionError):
        return not target.log_in(open_over_tls(target, root, **options))
    return True


@one_server
@pytest.mark.parametrize("direct", [False, True], ids=["request", "direct"])
def test_budgets_and_cancels_work_over_tls(db, serve, authority, tls, direct):
    proxy = serve(config=as_yaml(tls=tls), max_rows=3)
    client = logged_in(proxy, authority.root, direct=direct)

    assert client.query("select generate_series(1, 4)").summary == "T D*3 E(54000) Z(I)"
    client.send(query("select pg_sleep(30)"))
    db.wait_until_sleeping(client.pid)
    client.cancel()
    assert client.read_until().error.sqlstate == "57014"
    assert client.value("select 1") == "1"


@one_server
def test_direct_tls_needs_the_alpn_protocol(serve, authority, tls):
    proxy = serve(config=as_yaml(tls=tls))

    assert is_turned_away(proxy, authority.root, direct=True, alpn=[])
    assert is_turned_away(proxy, authority.root, direct=True, alpn=["http/1.1"])
    assert not is_turned_away(proxy, authority.root, alpn=[])
    proxy.wait_for_log("ALPN")


@one_server
def test_gss_is_declined_and_tls_may_follow(serve, tls):
    client = serve(config=as_yaml(tls=tls)).open()

    client.send(GSSENC_REQUEST)
    assert client.read_bytes(1) == b"N"
    client.send(SSL_REQUEST)
    assert client.read_bytes(1) == b"S"


@one_server
def test_tls_is_negotiated_only_once(serve, authority, tls):
    client = open_over_tls(serve(config=as_yaml(tls=tls)), authority.root)

    client.send(SSL_REQUEST)

    assert client.read_to_end().summary == "FATAL(08P01)"


@one_server
def test_plaintext_sent_ahead_of_the_upgrade_is_refused(serve, tls):
    client = serve(config=as_yaml(tls=tls)).open()

    client.send(SSL_REQUEST, startup([("user", OWNER.name)]))

    assert "unencrypted data" in client.read_to_end().error.message


@one_server
def test_require_refuses_a_plain_login_but_takes_a_plain_cancel(db, serve, authority, tls):
    proxy = serve(config=as_yaml(tls=tls | {"require": True}))

    refusal = proxy.try_login()
    assert refusal.summary == "FATAL(28000)"
    assert "sslmode=require" in refusal.error.message

    client = logged_in(proxy, authority.root)
    client.send(query("select pg_sleep(30)"))
    db.wait_until_sleeping(client.pid)
    proxy.open().send(cancel_request(client.key_pid, client.cancel_key))
    assert client.read_until().error.sqlstate == "57014"


@one_server
def test_client_ca_admits_only_its_own_certificates(serve, authority, stranger, tls):
    proxy = serve(config=as_yaml(tls=tls | {"client_ca": authority.root}))

    assert logged_in(proxy, authority.root, identity=authority.issue("ours")).value("select 1")
    assert is_turned_away(proxy, authority.root, identity=stranger.issue("theirs"))
    assert is_turned_away(proxy, authority.root)
    assert proxy.try_login().summary == "FATAL(28000)"


@one_server
def test_reload_changes_the_certificate_unless_it_is_bad(serve, authority, stranger, tls, tmp_path):
    files = {part: shutil.copy(path, tmp_path) for part, path in tls.items()}
    proxy = serve(config=as_yaml(tls=files))
    earlier = logged_in(proxy, authority.root)
    renewed = stranger.issue("renewed")

    shutil.copy(renewed.cert, files["cert"])
    assert "private key" in proxy.try_reload()
    assert logged_in(proxy, authority.root).value("select 1") == "1"

    shutil.copy(renewed.key, files["key"])
    proxy.reload()
    assert logged_in(proxy, stranger.root).value("select 1") == "1"
    assert earlier.value("select 1") == "1"


@one_server
@pytest.mark.parametrize(
    ("sslmode", "role", "uses_tls"),
    [
        ("disable", OWNER, "f"),
        ("allow", OWNER, "f"),
        ("allow", TLS_ONLY, "t"),
        ("prefer", OWNER, "t"),
        ("prefer", PLAIN_ONLY, "f"),
        ("require", OWNER, "t"),
        ("disable", TLS_ONLY, None),
        ("require", PLAIN_ONLY, None),
    ],
)
def test_sslmode_chooses_as_libpq_does(db, serve, sslmode, role, uses_tls):
    agent = as_agent(serve, url(db.as_role(role), sslmode=sslmode))

    if uses_tls:
        assert agent.wire().value(USES_TLS) == uses_tls
    else:
        assert "pg_hba.conf rejects" in agent.try_login().error.message


@one_server
def test_require_never_falls_back_to_plain_text(db, serve):
    without_tls = Relay(db)

    refusal = as_agent(serve, url(without_tls.target, sslmode="require")).try_login()

    assert "does not offer TLS" in refusal.error.message
    assert not without_tls.startups


@one_server
@pytest.mark.parametrize(
    ("sslmode", "host", "roots", "fault"),
    [
        ("verify-full", "localhost", "authority", None),
        ("verify-full", "127.0.0.1", "authority", "IP address mismatch"),
        ("verify-ca", "127.0.0.1", "authority", None),
        ("verify-ca", "localhost", "stranger", "certificate verify failed"),
        ("require", "localhost", "stranger", "certificate verify failed"),
        ("verify-full", "localhost", "system", "certificate verify failed"),
    ],
)
def test_server_is_verified(db, serve, request, sslmode, host, roots, fault):
    root = roots if roots == "system" else request.getfixturevalue(roots).root
    agent = as_agent(serve, url(db.at(host), sslmode=sslmode, sslrootcert=root))

    if fault:
        assert fault in agent.try_login().error.message
    else:
        assert agent.wire().value(USES_TLS) == "t"


@one_server
@pytest.mark.parametrize(
    ("host", "sslsni", "named"),
    [("localhost", 1, "localhost"), ("localhost", 0, None), ("127.0.0.1", 1, None)],
)
def test_sni_and_a_certificate_for_another_host(db, serve, authority, host, sslsni, named):
    # PostgreSQL does not show what name it was asked for.
    names = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*vars(authority.issue("elsewhere", "DNS:other.invalid")).values())
    context.sni_callback = lambda _socket, name, _context: names.append(name)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(PATIENCE_S)
        upstream = db.at(host, listener.getsockname()[1])
        verified = url(upstream, sslmode="verify-full", sslrootcert=authority.root, sslsni=sslsni)
        login = threads.submit(as_agent(serve, verified).try_login)
        with listener.accept()[0] as connection, pytest.raises(ssl.SSLError):
            assert connection.recv(8) == SSL_REQUEST
            connection.sendall(b"S")
            context.wrap_socket(connection, server_side=True)

        assert "mismatch" in login.result().error.message
    assert names == [named]


@one_server
def test_plaintext_behind_the_servers_yes_is_not_believed(db, serve):
    login_accepted = b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I"

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(PATIENCE_S)
        upstream = url(db.at(*listener.getsockname()), sslmode="require")
        login = threads.submit(as_agent(serve, upstream).try_login)
        with listener.accept()[0] as connection:
            assert connection.recv(8) == SSL_REQUEST
            connection.sendall(b"S" + login_accepted)

            assert "TLS failed" in login.result().error.message


@one_server
def test_client_certificate_logs_the_profile_in_and_is_not_lent(db, serve, authority):
    identity = authority.issue(BY_CERTIFICATE.name)
    upstream = db.as_role(BY_CERTIFICATE)
    agent = as_agent(
        serve, url(upstream, sslmode="require", sslcert=identity.cert, sslkey=identity.key)
    )

    assert agent.wire().value("select session_user") == BY_CERTIFICATE.name
    assert "proxy's own certificate" in agent.as_role(BY_CERTIFICATE).try_login().error.message


def test_cancel_reaches_a_backend_that_takes_only_tls(db, serve):
    client = as_agent(serve, url(db.as_role(TLS_ONLY), sslmode="require")).wire()
    client.send(query("select pg_sleep(30)"))
    db.wait_until_sleeping(client.pid)

    client.cancel()

    assert client.read_until().error.sqlstate == "57014"
    assert client.value(USES_TLS) == "t"


@one_server
def test_cancel_is_never_sent_in_the_clear_for_a_tls_session(db, serve):
    # PostgreSQL takes a cancel either way, so only the bytes on the way can show this.
    def pass_on(source, destination):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                destination.sendall(data)
        with suppress(OSError):
            destination.shutdown(socket.SHUT_WR)

    with ThreadPoolExecutor(5) as threads, ExitStack() as sockets:
        listener = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(PATIENCE_S)

        def first_packet_of_next_connection():
            near, far = listener.accept()[0], db.dial()
            for end in (near, far):
                db.cleanup.callback(end.close)
                sockets.callback(pass_on_no_more, end)
            packet = near.recv(8, socket.MSG_PEEK | socket.MSG_WAITALL)
            threads.submit(pass_on, near, far)
            threads.submit(pass_on, far, near)
            return packet

        def pass_on_no_more(end):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

        login = threads.submit(as_agent(serve, db.at(*listener.getsockname()).url).wire)
        assert first_packet_of_next_connection() == SSL_REQUEST
        client = login.result()
        client.send(query("select pg_sleep(30)"))
        db.wait_until_sleeping(client.pid)

        client.cancel()

        assert first_packet_of_next_connection() == SSL_REQUEST
        assert client.read_until().error.sqlstate == "57014"


@pytest.mark.parametrize(
    ("client_tls", "upstream_tls"), [(False, False), (True, False), (False, True)]
)
def test_relayed_scram_with_at_most_one_tls_leg(db, serve, tls, client_tls, upstream_tls):
    upstream = url(db, sslmode="require" if upstream_tls else "disable")
    proxy = serve(config=as_yaml(upstream=upstream, **({"tls": tls} if client_tls else {})))

    connection = proxy.connect()

    assert connection.pgconn.ssl_in_use == client_tls
    assert connection.execute(USES_TLS).fetchone() == (upstream_tls,)


def test_relayed_scram_over_two_tls_legs_names_the_ways_out(serve, tls):
    proxy = serve(config=as_yaml(tls=tls))

    # With prefer, libpq tries again without TLS. That must not succeed in silence.
    for sslmode in ("require", "prefer"):
        refusal = proxy.psql("-c", "select 1", PGSSLMODE=sslmode)
        assert refusal.returncode != 0
        for way_out in ("with a secret", "channel_binding=disable", "server's own certificate"):
            assert way_out in refusal.stderr

    unbound = proxy.psql("-c", USES_TLS, PGSSLMODE="require", PGCHANNELBINDING="disable")
    assert unbound.stdout == "t\n", unbound.stderr


def test_channel_binding_crosses_a_proxy_with_the_servers_own_certificate(db, serve):
    proxy = serve(config=as_yaml(tls=vars(db.cluster.identity)))

    assert proxy.connect(channel_binding="require").execute(USES_TLS).fetchone() == (True,)


def test_secret_has_channel_binding_on_both_legs(db, serve, authority, tls):
    agent = as_agent(serve, url(db, channel_binding="require"), tls=tls).at("localhost")

    bound = agent.psql(
        "-c",
        USES_TLS,
        PGCHANNELBINDING="require",
        PGSSLMODE="verify-full",
        PGSSLROOTCERT=str(authority.root),
    )

    assert bound.stdout == "t\n", bound.stderr


@one_server
def test_binding_that_the_profile_requires_is_not_waived(db, serve):
    agent = as_agent(serve, url(Relay(db).target, channel_binding="require"))

    assert "channel_binding=require" in agent.try_login().error.message


@one_server
def test_replies_of_every_size_arrive_whole(serve, authority, tls):
    client = logged_in(serve(config=as_yaml(tls=tls)), authority.root)

    # Around the sizes of a TLS record and of the proxy's buffers, where a tail could be stranded.
    for boundary in (4 << 10, 8 << 10, 16 << 10, 64 << 10, 256 << 10):
        for size in range(boundary - 80, boundary + 16, 8):
            assert client.value(f"select repeat('x', {size})") == "x" * size
            assert client.value(f"select length('{'x' * size}')") == str(size)


@one_server
def test_large_copy_and_results_cross_both_tls_legs(db, serve, tls):
    db.execute("create table notes (line text)")
    policy = {"access": "read-write", "max_bytes": "64MB"}
    connection = as_agent(serve, db.url, tls=tls, policies={"default": policy}).connect()
    lines = [hashlib.sha256(str(n).encode()).hexdigest() * 300 for n in range(1000)]
    data = "".join(line + "\n" for line in lines).encode()

    with connection.cursor().copy("copy notes from stdin") as copy:
        copy.write(data)
    with connection.cursor().copy("copy notes to stdout") as copy:
        copied = b"".join(bytes(chunk) for chunk in copy)

    assert connection.pgconn.ssl_in_use
    assert sorted(copied.splitlines()) == sorted(data.splitlines())
    assert sorted(line for (line,) in connection.execute("table notes")) == sorted(lines)
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="max_bytes"):
        connection.execute("select line from notes, generate_series(1, 5)")
    assert connection.execute(USES_TLS).fetchone() == (True,)


@one_server
def test_pooled_tls_connection_moves_between_workers(db, serve):
    agent = as_agent(serve, url(db, sslmode="require"), workers=3)
    backends = set()

    for _ in range(4):
        client = agent.wire()
        assert client.value(USES_TLS) == "t"
        backends.add(client.pid)
        client.leave()

    assert len(backends) == 1
