"""Input that is large works. Input that is too large or malformed costs only its own connection."""

import contextlib
import struct

import pytest

from harness.cluster import OWNER, SUPERUSER
from harness.messages import (
    PROTOCOL_3_0,
    SSL_REQUEST,
    SYNC,
    bind,
    execute,
    header,
    message,
    parse,
    query,
    run,
    startup,
)
from harness.waiting import wait_until


@pytest.fixture
def proxy(serve):
    """After the test, a session that was there all along and a new one must both work."""
    proxy = serve(access="read-write")
    bystander = proxy.wire()
    yield proxy
    assert bystander.value("select 1") == "1"
    assert proxy.wire().value("select 1") == "1"


def test_statement_of_twenty_megabytes(proxy):
    assert proxy.wire().value(f"select length('{'x' * 20_000_000}')") == "20000000"


def test_most_parameters_that_the_protocol_allows(proxy):
    values = ["1"] * 65_535
    sql = f"select cardinality(array[{','.join(f'${n + 1}' for n in range(len(values)))}])"

    assert proxy.wire().extended(sql, *values).succeeded().rows == [("65535",)]


def test_deep_expression_gets_the_servers_error(proxy):
    client = proxy.wire()

    assert client.query("select 1" + "+1" * 100_000).error.sqlstate == "54001"
    assert client.query("select " + "(" * 100_000 + "1").error.sqlstate == "42601"


@pytest.mark.parametrize("kind", "QPB")
def test_message_past_the_limit_is_refused_on_its_header(proxy, kind):
    client = proxy.wire()

    client.send(header(kind, 129 << 20))

    replies = client.read_to_end()
    assert replies.summary == "FATAL(54000)"
    assert (replies.error.code, replies.error.detail["limit"]) == ("message_too_large", 128 << 20)


def test_limit_can_be_set(serve):
    client = serve(max_message_size="1MB").wire()
    assert client.value(f"select length('{'x' * 1_000_000}')") == "1000000"

    with contextlib.suppress(ConnectionError):
        client.send(query(f"select length('{'x' * 1_100_000}')"))

    assert client.read_to_end().error.code == "message_too_large"


UNFRAMEABLE = {
    "length of zero": header("Q", 0),
    "length below its own size": header("Q", 3),
    "negative length": header("Q", 0xFFFFFFFF),
    "largest length": header("Q", 0x7FFFFFFF),
    "unknown kind": message("?"),
    "a server's message": message("Z", b"I"),
    "password out of turn": message("p", b"secret\0"),
    "second start-up": startup([("user", SUPERUSER.name)]),
    "late request for TLS": SSL_REQUEST,
}


@pytest.mark.parametrize("name", UNFRAMEABLE)
def test_what_cannot_be_framed_ends_the_connection(db, proxy, name):
    client = proxy.wire()

    client.send(UNFRAMEABLE[name])

    assert client.read_to_end().summary in ("FATAL(08P01)", "FATAL(54000)")
    db.wait_until_gone(client.pid)


MALFORMED = {
    "Query without a terminator": message("Q", b"select 1"),
    "Query with text behind it": message("Q", b"select 1\0select 2\0"),
    "empty Parse": message("P"),
    "Parse short of types": message("P", b"\0select $1\0\0\2\0\0\0\x17"),
    "Bind cut short": parse("select $1") + message("B", b"\0\0\0\0\0\1\0\0\0\x09ab"),
    "Bind with a negative length": parse("select $1")
    + message("B", b"\0\0\0\0\0\1" + struct.pack("!i", -2) + b"\0\0"),
    "Describe of neither kind": message("D", b"X\0"),
    "Execute without a count": parse("select 1") + bind() + message("E", b"\0"),
    "empty Close": message("C"),
    "FunctionCall cut short": message("F", b"\0\0"),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_malformed_body_is_a_protocol_violation(serve, name):
    client = serve(access="unrestricted").wire()

    replies = client.exchange(MALFORMED[name], execute(), SYNC)

    assert replies.errors[0].sqlstate == "08P01"
    assert not replies.rows


def test_malformed_message_does_not_commit_what_came_before(db, proxy):
    db.execute("create table journal (note text)")
    client = proxy.wire()

    client.send(run("insert into journal values ('a')"), message("?"), SYNC)

    assert client.read_to_end().error.severity == "FATAL"
    db.wait_until_gone(client.pid)
    assert db.value("select count(*) from journal") == 0


def packet(body, version=PROTOCOL_3_0):
    return struct.pack("!II", len(body) + 8, version) + body


BAD_START_UPS = {
    "length of zero": bytes(8),
    "length too large": struct.pack("!II", 1 << 30, PROTOCOL_3_0),
    "HTTP": b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "protocol 2": packet(b"user\0app\0\0", 2 << 16),
    "protocol 4": packet(b"user\0app\0\0", 4 << 16),
    "no terminator": packet(b"user\0app"),
    "name without a value": packet(b"user\0app\0database\0"),
    "no user": startup([("database", "shop")]),
    "empty user": startup([("user", "")]),
    "cancel without a key": packet(b"", 80877102),
}


@pytest.mark.parametrize("name", BAD_START_UPS)
def test_bad_start_up_is_never_asked_for_a_password(proxy, name):
    client = proxy.open()

    client.send(BAD_START_UPS[name])

    assert not client.read_bytes(1 << 16).startswith(b"R")


def test_requests_for_encryption_cannot_go_on_for_ever(proxy):
    client = proxy.open()
    client.send(SSL_REQUEST)
    assert client.read_bytes(1) == b"N"

    client.send(SSL_REQUEST)

    assert client.read_to_end().error.severity == "FATAL"


@pytest.mark.parametrize(
    "answer",
    [query("select 1"), message("p"), message("p", b"SCRAM-SHA-256\0"), header("p", 100 << 20)],
    ids=["Query", "empty", "cut short", "huge"],
)
def test_bad_answer_to_a_challenge_ends_the_login(proxy, answer):
    client = proxy.open()
    client.send(startup([("user", OWNER.name), ("database", proxy.database)]))
    client.read_until("R")

    client.send(answer)

    assert not client.read_to_end().without("E")


def test_clients_that_vanish_in_mid_message_leak_nothing(db, proxy):
    descriptors, backends = proxy.open_descriptors(), db.backends()
    conversation = startup([("user", "by_trust"), ("database", db.database)]) + run("select 1")

    for length in range(0, len(conversation), 3):
        with proxy.dial() as connection:
            connection.sendall(conversation[:length])
    proxy.wire().close()

    wait_until(lambda: proxy.open_descriptors() <= descriptors, "every socket is closed")
    wait_until(lambda: db.backends() == backends, "every backend is gone")
