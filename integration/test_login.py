"""From the first byte to the first ReadyForQuery."""

import struct

import pytest

from harness.cluster import MD5_USER, OWNER, PASSWORD_USER, SUPERUSER, TRUSTED_USER
from harness.messages import (
    GSSENC_REQUEST,
    PROTOCOL_3_0,
    PROTOCOL_3_2,
    SSL_REQUEST,
    message,
    query,
    startup,
)
from harness.principals import AGENT, principal
from harness.proxy import as_yaml
from harness.relay import Faults, Relay
from harness.scram import ScramClient
from harness.target import Role

CHALLENGED = pytest.mark.parametrize(
    "role", [OWNER, MD5_USER, PASSWORD_USER], ids=["scram", "md5", "password"]
)


@CHALLENGED
def test_authentication_is_relayed(serve, role):
    assert serve().as_role(role).wire().value("select session_user") == role.name


@CHALLENGED
def test_wrong_password_gets_the_servers_own_error(db, serve, role):
    impostor = Role(role.name, "guess")

    refusal = serve().as_role(impostor).try_login()

    assert refusal.without("R").summary == "FATAL(28P01)"
    assert refusal.error == db.as_role(impostor).try_login().error


@CHALLENGED
def test_password_is_never_logged(serve, role):
    proxy = serve(log_level="debug", max_rows=0)

    proxy.as_role(Role(role.name, "a-wrong-s3cret")).try_login()
    proxy.as_role(role).wire().query("select 1")

    proxy.wait_for_log("row_limit")
    assert "s3cret" not in proxy.log


def test_credentials_in_the_upstream_url_are_not_lent_to_clients(db, serve):
    proxy = serve(config=f"upstream: {db.as_role(SUPERUSER).url}")

    assert proxy.as_role(Role(SUPERUSER.name, "guess")).try_login().error.sqlstate == "28P01"
    assert proxy.wire().value("select session_user") == OWNER.name
    assert SUPERUSER.password not in proxy.log


def test_unknown_database_gets_the_servers_own_error(db, serve):
    assert serve().in_database("nope").try_login().error == db.in_database("nope").try_login().error


def test_greeting_adds_only_the_version_and_the_read_only_default(db, serve):
    direct, proxied = db.wire().greeting.parameters, serve().wire().greeting.parameters

    assert proxied.pop("pgtether.version")
    assert proxied == direct | {"default_transaction_read_only": "on"}


def test_client_learns_its_real_backend_pid(serve):
    client = serve().wire()

    assert client.value("select pg_backend_pid()") == str(client.pid)


def test_notice_during_login_reaches_the_client(db, serve):
    db.execute(f"alter role {OWNER.name} set default_text_search_config = 'no.such'")

    expected = db.wire().greeting.notices

    assert expected
    assert serve().wire().greeting.notices == expected


def test_options_keep_their_escapes(serve):
    client = serve().wire(options=r"-c search_path=a,\ b --work-mem=5MB")

    assert client.value("show search_path") == "a, b"
    assert client.value("show work_mem") == "5MB"


def test_pinned_setting_is_seen_behind_another_switch(db, serve):
    options = "-ecwork_mem=5MB"
    principals = principal(AGENT, settings={"work_mem": "1MB"})
    proxy = serve(config=as_yaml(upstream=db.url, principals=principals))

    assert db.wire(options=options).value("show work_mem") == "5MB"
    assert proxy.as_role(AGENT).try_login(("options", options)).error.sqlstate == "42501"


def test_scram_may_begin_without_its_first_message(db, serve):
    def challenges(target):
        client, scram = target.open(), ScramClient(target.role.password)
        client.send(startup([("user", target.role.name), ("database", target.database)]))
        client.read_until("R")
        client.send(message("p", b"SCRAM-SHA-256\0" + struct.pack("!i", -1)))
        prompt = client.read().body
        client.send(message("p", scram.first()))
        client.send(message("p", scram.final(client.read().body[4:])))
        scram.verify(client.read().body[4:])
        return prompt, client.read_until("Z").status

    proxy = serve(config=as_yaml(upstream=db.url, principals=principal(AGENT)))

    assert challenges(proxy.as_role(AGENT)) == challenges(proxy) == challenges(db)


def test_long_options_and_long_password(db, serve):
    role = Role(PASSWORD_USER.name, "p" * 8000)
    db.execute(f"alter role {role.name} password '{role.password}'", SUPERUSER)
    restore = f"alter role {role.name} password '{PASSWORD_USER.password}'"
    db.cleanup.callback(db.execute, restore, SUPERUSER)

    client = serve().as_role(role).wire(options="-c my.note=" + "n" * 6000)

    assert client.value("show my.note") == "n" * 6000


def test_both_directions_a_byte_at_a_time(db, serve):
    trickle = Faults(byte_at_a_time=True)
    proxy = serve(Relay(db, trickle).target, max_rows=3, access="read-write")
    client = Relay(proxy, trickle).target.wire()

    assert client.query("select 1; select 2").summary == "T D C T D C Z(I)"
    assert client.extended("select generate_series(1, $1)", "4").summary == "1 2 D*3 E(54000) Z(I)"


def test_query_sent_with_the_start_up_packet_is_answered_within_budget(serve):
    client = serve(max_rows=3).open()

    client.send(
        startup([("user", TRUSTED_USER.name), ("database", "shop")]),
        query("select generate_series(1, 4)"),
    )

    assert client.read_until("Z").status == "I"
    assert client.read_until("Z").summary == "T D*3 E(54000) Z(I)"


@pytest.mark.parametrize(
    "requests",
    [[SSL_REQUEST], [GSSENC_REQUEST], [GSSENC_REQUEST, SSL_REQUEST]],
    ids=["tls", "gss", "both"],
)
def test_declined_encryption_lets_the_login_go_on(serve, requests):
    proxy = serve()
    client = proxy.open()

    for request in requests:
        client.send(request)
        assert client.read_bytes(1) == b"N"

    assert proxy.log_in(client).succeeded().status == "I"


def negotiations(greeting):
    """Each NegotiateProtocolVersion, as the minor version and the options not understood."""
    return [
        (struct.unpack_from("!HH", reply.body)[1], reply.body[8:].split(b"\0")[:-1])
        for reply in greeting.of("v")
    ]


def test_protocol_3_0_has_a_four_byte_key(serve):
    client = serve().wire(PROTOCOL_3_0)

    assert negotiations(client.greeting) == []
    assert len(client.cancel_key) == 4


def test_protocol_3_2_is_spoken_or_negotiated_down(db, serve):
    client = serve().wire(PROTOCOL_3_2)

    if negotiations(client.greeting):
        assert db.version < 18
        assert negotiations(client.greeting) == [(0, [])]
        assert len(client.cancel_key) == 4
    else:
        assert 4 < len(client.cancel_key) <= 256
    assert client.value("select 1") == "1"


def test_future_version_and_option_get_one_negotiation(serve):
    greeting = serve().try_login(("_pq_.x", "1"), version=PROTOCOL_3_0 | 9999)

    assert greeting[0].kind == "v"
    assert negotiations(greeting) in ([(0, [b"_pq_.x"])], [(2, [b"_pq_.x"])])
    assert greeting.succeeded().status == "I"


@pytest.mark.parametrize("value", ["database", "true", "on", "1"])
def test_replication_is_refused(serve, value):
    refusal = serve(access="unrestricted").as_role(SUPERUSER).try_login(("replication", value))

    assert refusal.error.severity == "FATAL"
    assert "replication" in refusal.error.message


def test_replication_switched_off_is_an_ordinary_login(serve):
    assert serve().wire(replication="false").value("select 1") == "1"


def test_second_user_in_the_packet_is_refused(serve):
    """The server takes the last, so a proxy that took the first would pick the wrong policy."""
    refusal = serve().try_login(("user", TRUSTED_USER.name))

    assert refusal.error.severity == "FATAL"
    assert refusal.error.from_proxy


@pytest.mark.parametrize("sent", [b"", startup([("user", OWNER.name)])], ids=["silent", "stalled"])
def test_unfinished_login_is_ended(serve, sent):
    client = serve(login_timeout="300ms").open()

    client.send(sent)

    assert not client.read_to_end().of("Z")
