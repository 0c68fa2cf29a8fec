"""Who a client is taken for, and what the profile's credentials will do for it."""

import re
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from harness.cluster import MD5_USER, OWNER, PASSWORD_USER, TRUSTED_USER
from harness.messages import cstring, message, query, startup
from harness.principals import AGENT, ANALYST, principal
from harness.proxy import as_yaml, start_proxy
from harness.target import Role

one_server = pytest.mark.one_server

POLICIES = {"default": {"max_rows": 1}, "wide": {"max_rows": 2}}

# Catches every cancel, and does not notice that its client has gone.
STUBBORN = """
create function stubborn() returns void language plpgsql as $$
begin
  perform set_config('client_connection_check_interval', '0', true);
  loop
    begin
      perform pg_sleep(60);
    exception when query_canceled then
    end;
  end loop;
end $$
"""


def policy_of(client):
    return client.query("select generate_series(1, 3)").error.detail["policy"]


@one_server
def test_user_database_and_address_select_the_policy(serve):
    principals = {
        "by_user": {"match": {"user": "by_md*"}, "policy": "wide"},
        "by_both": {"match": {"user": OWNER.name, "database": "postgres"}, "policy": "wide"},
        "far": {"match": {"address": "10.0.0.0/8"}, "policy": "wide"},
        "near": {"match": {"user": PASSWORD_USER.name, "address": "127.0.0.0/8"}, "policy": "wide"},
    }
    proxy = serve(config=as_yaml(policies=POLICIES, principals=principals))

    assert policy_of(proxy.as_role(MD5_USER).wire()) == "wide"
    assert policy_of(proxy.in_database("postgres").wire()) == "wide"
    assert policy_of(proxy.as_role(PASSWORD_USER).wire()) == "wide"
    assert policy_of(proxy.wire(application_name="by_user")) == "default"
    proxy.wait_for_log(f"principal {OWNER.name},")
    assert re.findall(r"principal (\w+),", proxy.log) == ["by_user", "by_both", "near", OWNER.name]


@one_server
def test_secret_is_good_only_where_its_match_fits(db, serve):
    principals = principal(AGENT, match={"address": "10.0.0.0/8"})
    principals |= principal(ANALYST, match={"address": "127.0.0.1"})
    proxy = serve(config=as_yaml(upstream=db.url, principals=principals))

    assert proxy.as_role(AGENT).try_login().error.sqlstate == "28P01"
    assert proxy.as_role(ANALYST).try_login().succeeded()


@one_server
def test_every_source_of_a_secret(db, tmp_path):
    (tmp_path / "secret").write_text("file-s3cret\n")
    verifier = db.value(f"select rolpassword from pg_authid where rolname = '{OWNER.name}'")
    principals = {
        "literal": {"secret": "literal-s3cret"},
        "variable": {"secret": "${THE_SECRET}"},
        "file": {"secret_file": "secret"},
        "stored": {"secret": verifier},
        "unicode": {"secret": "${COMPOSED}"},
    }
    config = as_yaml(upstream=db.url, principals=principals, log_level="trace")
    variables = {"THE_SECRET": "variable-s3cret", "COMPOSED": "\u2168\u00a0s3cret"}
    proxy = start_proxy(db, tmp_path, {"secret": AGENT.password}, config, variables)

    for role in (
        AGENT,
        Role("literal", "literal-s3cret"),
        Role("variable", "variable-s3cret"),
        Role("file", "file-s3cret"),
        Role("stored", OWNER.password),
        Role("unicode", variables["COMPOSED"]),
    ):
        session_user = proxy.as_role(role).connect().execute("select session_user").fetchone()
        assert session_user == (OWNER.name,)
    for role in (Role("stored", verifier), Role("file", ""), Role("literal", AGENT.password)):
        assert proxy.as_role(role).try_login().error.sqlstate == "28P01"
    proxy.wait_for_log('login of "literal"')
    assert "s3cret" not in proxy.log
    assert verifier not in proxy.log


@pytest.mark.parametrize(
    "role", [OWNER, MD5_USER, PASSWORD_USER, TRUSTED_USER], ids=lambda role: role.name
)
def test_proxy_logs_in_upstream_by_each_method(db, serve, role):
    proxy = serve(config=as_yaml(upstream=db.as_role(role).url, principals=principal(AGENT)))

    assert proxy.as_role(AGENT).wire().value("select session_user") == role.name


@one_server
def test_wrong_profile_password_is_not_blamed_on_the_client(db, serve):
    upstream = db.as_role(Role(OWNER.name, "stale-s3cret")).url
    proxy = serve(config=as_yaml(upstream=upstream, principals=principal(AGENT)))

    error = proxy.as_role(AGENT).try_login().error

    assert error.sqlstate == "28000"
    assert "credentials of profile default" in error.message
    assert "s3cret" not in error.text + proxy.log


def test_unknown_user_and_wrong_secret_look_alike(db, serve):
    proxy = serve(config=as_yaml(upstream=db.url, principals=principal(AGENT)))

    def appearance(user):
        attempts = [proxy.as_role(Role(user, "guess")).try_login() for _ in range(2)]
        salts = {re.search(rb",s=([^,]+)", replies[1].body)[1] for replies in attempts}
        offer, challenge, error = attempts[0]
        return offer, challenge.size, len(salts), error.body.replace(user.encode(), b"USER")

    assert appearance(AGENT.name) == appearance("nobody")


@one_server
def test_no_shortcut_through_the_scram_exchange(db, serve):
    proxy = serve(config=as_yaml(upstream=db.url, principals=principal(AGENT)))

    def first(data, mechanism="SCRAM-SHA-256"):
        return message("p", cstring(mechanism) + len(data).to_bytes(4, "big") + data)

    def outcome(*messages):
        client = proxy.open()
        client.send(startup([("user", AGENT.name), ("database", db.database)]), *messages)
        return client.read_to_end().without("R").summary

    for answer in (
        query("select 1"),
        message("p", cstring(AGENT.password)),
        message("p"),
        first(b""),
        first(b"n,,n=,r="),
        first(b"p=tls-server-end-point,,n=,r=abc", "SCRAM-SHA-256-PLUS"),
        startup([("user", OWNER.name)]).ljust(1 << 16, b"\0"),
        b"p\xff\xff\xff\xff",
    ):
        assert outcome(answer) == "FATAL(08P01)", answer
    for proof in (b"", b"c=biws,r=abc,p=", b"c=biws,r=abc,p=" + b64encode(bytes(32))):
        assert outcome(first(b"n,,n=,r=abc"), message("p", proof)) == "FATAL(28P01)", proof
    assert not db.backends()


@one_server
def test_guessing_is_slowed_even_in_parallel(db, serve):
    proxy = serve(config=as_yaml(upstream=db.url, principals=principal(AGENT)))
    guesser = proxy.as_role(Role(AGENT.name, "guess"))
    began = time.monotonic()

    with ThreadPoolExecutor(4) as threads:
        attempts = [threads.submit(guesser.try_login) for _ in range(4)]
    assert {attempt.result().error.sqlstate for attempt in attempts} == {"28P01"}
    assert proxy.as_role(AGENT).try_login().succeeded()

    assert time.monotonic() - began >= 0.1 + 0.2 + 0.4 + 0.8


@one_server
def test_credentials_reach_only_the_named_databases(db, serve):
    config = as_yaml(upstream=db.url, databases=["post*"], principals=principal(AGENT))
    proxy = serve(config=config)
    agent = proxy.as_role(AGENT)

    assert agent.in_database("postgres").wire().value("select current_database()") == "postgres"
    assert agent.in_database("template1").try_login().error.sqlstate == "3D000"
    # Only one who knows the secret learns which names are reachable.
    guesser = proxy.as_role(Role(AGENT.name, "guess")).in_database("template1")
    assert guesser.try_login().error.sqlstate == "28P01"
    assert proxy.in_database("template1").try_login().succeeded()


@one_server
def test_database_name_selects_among_the_principals_profiles(db, serve):
    profiles = {"main": db.url, "side": db.as_role(MD5_USER).in_database("postgres").url}
    principals = principal(AGENT) | principal(ANALYST, profiles=["side"])
    proxy = serve(config=as_yaml(profiles=profiles, principals=principals))

    def reached(role, name):
        client = proxy.as_role(role).in_database(name).wire()
        return client.value("select session_user || '@' || current_database()")

    assert reached(AGENT, "main") == reached(AGENT, "shop") == "app@shop"
    assert reached(AGENT, "side") == reached(ANALYST, "postgres") == "by_md5@postgres"
    assert reached(OWNER, "side") == "app@postgres"
    for name in ("main", "shop"):
        assert proxy.as_role(ANALYST).in_database(name).try_login().error.sqlstate == "3D000"


@one_server
def test_expiry_ends_running_sessions_and_refuses_new_ones(db, serve):
    proxy = serve(config=as_yaml(upstream=db.url, principals=principal(AGENT)))
    agent = proxy.as_role(AGENT)
    idle, busy = agent.wire(), agent.wire()
    busy.send(query("select pg_sleep(30)"))
    db.wait_until_sleeping(busy.pid)
    soon = (datetime.now(UTC) + timedelta(seconds=2)).replace(microsecond=0)

    proxy.reload(as_yaml(upstream=db.url, principals=principal(AGENT, expires=soon.isoformat())))

    for replies in (idle.read_to_end(), busy.read_to_end(), agent.try_login()):
        assert (replies.error.severity, replies.error.sqlstate) == ("FATAL", "28000")
        assert "expired" in replies.error.message
        assert datetime.now(UTC) >= soon
    db.wait_until_gone(busy.pid)


def test_backend_that_outlasts_cancel_and_close_is_terminated(db, serve):
    db.execute(STUBBORN)
    proxy = serve(config=as_yaml(upstream=db.url, principals=principal(AGENT)))
    client, bystander = proxy.as_role(AGENT).wire(), proxy.as_role(AGENT).wire()
    client.send(query("select stubborn()"))
    db.wait_until_sleeping(client.pid)

    client.close()

    db.wait_until_gone(client.pid)
    proxy.wait_for_log(f"terminated backend {client.pid}")
    assert bystander.value("select 1") == "1"


@one_server
def test_profiles_credentials_terminate_no_relayed_clients_backend(db, serve):
    db.execute(STUBBORN)
    proxy = serve(config=as_yaml(upstream=db.url))
    client = proxy.wire()
    client.send(query("select stubborn()"))
    db.wait_until_sleeping(client.pid)

    client.close()

    proxy.wait_for_log(f"backend {client.pid} may still be running")
    assert client.pid in db.backends()
