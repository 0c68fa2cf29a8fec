"""MCP over stdio and HTTP: revisions, bad messages, who may call, and the official clients."""

import json
import re
import shlex
import socket
import ssl
import subprocess
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest

from harness.cluster import TRUSTED_USER
from harness.mcp import (
    HttpClient,
    envelope_in,
    http_config,
    http_port,
    serve_http,
    sleeping_backend,
)
from harness.principals import AGENT, ANALYST, AUDITOR, principal
from harness.proxy import binary, private_environment
from harness.tls import Authority
from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.one_server

TOP = Path(__file__).parents[1]
CLIENTS = TOP / "integration/clients"
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
SELECT = {"name": "run_sql", "arguments": {"sql": "select 1"}}
STANDING = ["run_sql", "get_results", "cancel_query", "describe_schema", "explain_query", "doctor"]


def stateless(revision="2026-07-28"):
    return {
        "_meta": {
            "io.modelcontextprotocol/protocolVersion": revision,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    }


@pytest.fixture
def proxy(db, serve):
    return serve_http(serve, db, principals=principal(AGENT), http_hosts=["pgtether"])


@pytest.fixture
def http(proxy):
    return HttpClient(proxy, AGENT.password)


def assert_serves(command, variables):
    with subprocess.Popen(
        command, cwd="/", env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        call = PING | {"method": "tools/call", "params": SELECT}
        print(json.dumps(call), file=server.stdin, flush=True)
        assert envelope_in(json.loads(server.stdout.readline())).rows == [[1]]
        server.stdin.close()
        assert server.wait(PATIENCE_S) == 0


def test_the_standing_tools_list_in_under_5_kb(mcp):
    listed = mcp().request("tools/list")["result"]

    assert [tool["name"] for tool in listed["tools"]] == STANDING
    assert len(json.dumps(listed, separators=(",", ":"))) < 5000


def test_each_revision_is_spoken(mcp):
    client = mcp()

    for asked in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "1999-01-01"]:
        agreed = client.request("initialize", {"protocolVersion": asked})["result"]
        assert agreed["protocolVersion"] == asked.replace("1999-01-01", "2025-11-25")
    discovered = client.request("server/discover", stateless())["result"]
    assert "2026-07-28" in discovered["supportedVersions"]
    assert client.request("tools/call", SELECT | stateless())["result"]["resultType"] == "complete"
    assert client.request("tools/list", stateless("2099-01-01"))["error"]["code"] == -32022


def test_a_bad_line_gets_an_error_and_the_next_is_served(mcp):
    client = mcp()

    for line, code, said in [
        (b"{", -32700, "not valid JSON"),
        (b'"\xff"', -32700, "not valid JSON"),
        (b"[" * 100_000, -32700, "deeper than 64"),
        (b" " * (32 * 2**20 + 1), -32700, "exceeds 32MB"),
        (b"[" + b"0," * 1_000_000 + b"0]", -32700, "more than 1000000 values"),
        (json.dumps([PING] * 101).encode(), -32600, "1 to 100 messages"),
        (b"7", -32600, "a method"),
        (b"[]", -32600, "a batch"),
        (b'{"jsonrpc": "2.0", "id": {}, "method": "ping"}', -32600, "its id"),
    ]:
        client.send(line + b"\n")
        error = client.response(None)["error"]
        assert error["code"] == code
        assert said in error["message"]
    assert client.request("resources/list")["error"]["code"] == -32601
    assert client.request("tools/call", {"name": "nothing"})["error"]["code"] == -32602
    assert client.sql("select 1").rows == [[1]]


@pytest.mark.parametrize("revision", [{}, stateless()], ids=["initialize", "stateless"])
def test_long_replies_at_once_arrive_whole_and_apart(mcp, revision):
    client = mcp()
    calls = {}
    for size in [1, 30_000, 33_000, 250_000] * 3:
        arguments = {"sql": f"select repeat('\"', {size // 2})", "page_bytes": 256 * 1024}
        message = client.message("tools/call", SELECT | {"arguments": arguments} | revision)
        client.send(message)
        calls[message["id"]] = size

    for request_id, size in calls.items():
        assert envelope_in(client.response(request_id)).rows == [['"' * (size // 2)]]


def test_it_sleeps_after_a_burst_and_through_a_slow_call(db, mcp):
    client = mcp()
    state = Path(f"/proc/{client.process.pid}/task")

    def sleeps():
        return all("(sleeping)" in (each / "status").read_text() for each in state.iterdir())

    for _ in range(300):
        client.sql("select 1")
    wait_until(sleeps, "it has stopped polling for the client")
    client.start("run_sql", sql="select pg_sleep(30)")
    sleeping_backend(db)
    wait_until(sleeps, "it has stopped polling for the server")


def test_http_needs_a_principals_secret(db, serve):
    verifier = db.value("select rolpassword from pg_authid where rolname = 'app'")
    principals = (
        principal(AGENT)
        | principal(ANALYST, expires="2001-01-01")
        | {"hashed": {"secret": verifier}}
        | {name: {"secret": AUDITOR.password} for name in ["one", "two"]}
    )
    proxy = serve_http(serve, db, principals=principals, policies={"default": {"evidence": "full"}})

    for token, name in [
        (AGENT.password, "agent"),
        (db.role.password, "hashed"),
        (f"two:{AUDITOR.password}", "two"),
    ]:
        assert HttpClient(proxy, token).sql("select 1")["evidence"]["principal"] == name
    for token in ["", "wrong-s3cret", ANALYST.password, AUDITOR.password, verifier]:
        assert HttpClient(proxy, token).post(PING)[0] == 401
    assert "s3cret" not in proxy.log


def test_a_secret_is_shared_also_where_one_principal_has_it_as_a_verifier(db, serve):
    verifier = db.value("select rolpassword from pg_authid where rolname = 'app'")
    principals = {"hashed": {"secret": verifier}, "plain": {"secret": db.role.password}}
    proxy = serve_http(serve, db, principals=principals)

    for prefix, status in [("plain:", 200), ("hashed:", 200), ("", 401)]:
        assert HttpClient(proxy, prefix + db.role.password).post(PING)[0] == status


def test_a_reload_takes_a_token_away_from_an_open_connection(db, proxy, http):
    assert http.post(PING)[0] == 200

    proxy.reload(http_config(db, principals=principal(ANALYST)))

    assert http.post(PING)[0] == 401


def test_host_and_origin_are_checked(http):
    for headers, status in [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "pgtether:8433"}, 200),
        ({"Origin": "http://localhost:3000"}, 200),
        ({"Content-Type": "text/plain"}, 415),
    ]:
        assert http.post(PING, headers)[0] == status, headers


def test_a_stateless_requests_headers_must_match_its_body(http):
    call = http.message("tools/call", SELECT | stateless())
    headers = {
        "MCP-Protocol-Version": "2026-07-28",
        "Mcp-Method": "tools/call",
        "Mcp-Name": "run_sql",
    }

    assert http.post(call, headers)[0] == 200
    for name in headers:
        status, body = http.post(call, headers | {name: "doctor"})
        assert (status, json.loads(body)["error"]["code"]) == (400, -32020)


def test_a_stateless_request_cannot_slip_past_its_checks(http):
    call = http.message("tools/call", SELECT | stateless())

    for message, code in [([call], -32600), (http.message("server/discover"), -32602)]:
        status, body = http.post(message)
        assert (status, json.loads(body)["error"]["code"]) == (400, code)
    assert http.request("tools/list", {"cursor": "2"})["error"]["code"] == -32602


def test_malformed_and_oversized_requests_are_refused(proxy, http):
    head = "POST /mcp HTTP/1.1\r\nHost: localhost\r\n"
    head += "".join(f"{name}: {value}\r\n" for name, value in http.headers.items())
    ping = json.dumps(PING)

    for request, status in [
        ("nonsense\r\n\r\n", 400),
        (head.replace("POST", "GET") + "\r\n", 405),
        (head + f"Padding: {'x' * 20_000}\r\n\r\n", 431),
        (head + "Content-Length: 999999999\r\n\r\n", 413),
        (head + "Transfer-Encoding: chunked\r\nContent-Length: 4\r\n\r\n0\r\n\r\n", 400),
        (head + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 400),
        (head + f"Transfer-Encoding: chunked\r\n\r\n{len(ping):x}\r\n{ping}\r\n0\r\n\r\n", 200),
    ]:
        with socket.create_connection(("127.0.0.1", http_port(proxy)), PATIENCE_S) as connection:
            connection.sendall(request.encode())
            assert int(connection.recv(100).split()[1]) == status, request[-80:]
    assert http.post(b"[" * 100)[0] == 400
    assert [reply["id"] for reply in json.loads(http.post([PING, PING | {"id": 2}])[1])] == [1, 2]


def test_the_rate_is_limited_for_each_principal(db, serve):
    principals = principal(AGENT) | principal(ANALYST)
    proxy = serve_http(serve, db, principals=principals, http_rate_limit=2)
    eager = HttpClient(proxy, AGENT.password)

    assert {eager.post(PING)[0] for _ in range(20)} == {200, 429}
    assert HttpClient(proxy, ANALYST.password).post(PING)[0] == 200


@pytest.mark.parametrize(("required", "plain_status"), [(False, 200), (True, 403)])
def test_http_over_tls(db, serve, tmp_path, required, plain_status):
    authority = Authority(tmp_path)
    identity = authority.issue("proxy")
    tls = {"cert": identity.cert, "key": identity.key, "require": required}
    proxy = serve_http(serve, db, principals=principal(AGENT), tls=tls)
    client = HttpClient(proxy, AGENT.password, ssl.create_default_context(cafile=authority.root))

    for _ in range(2):
        assert client.sql("select repeat('x', 200000)", page_bytes=250000).rows == [["x" * 200000]]
    assert HttpClient(proxy, AGENT.password).post(PING)[0] == plain_status


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("era", ["2025", "2026"])
def test_the_official_clients(db, serve, tmp_path, era, transport):
    if transport == "stdio":
        server = [binary(), "mcp", "--upstream", db.url]
    else:
        proxy = serve_http(serve, db, principals=principal(AGENT))
        server = [f"http://127.0.0.1:{http_port(proxy)}/mcp", AGENT.password]

    run = db.run("node", CLIENTS / "mcp.js", era, *server, HOME=str(tmp_path))

    assert (run.returncode, run.stdout) == (0, "all steps passed\n"), run.stderr


@pytest.mark.parametrize("client", ["claude-code", "cursor", "vscode", "codex"])
def test_the_entry_that_init_prints_launches(db, pgtether, tmp_path, client):
    printed = pgtether("init", "--upstream", db.url, "--client", client).stdout
    (servers,) = (tomllib if client == "codex" else json).loads(printed).values()
    entry = servers["pgtether"]

    variables = private_environment(tmp_path) | {"PGPASSWORD": db.role.password, "PATH": ""}
    assert_serves([entry["command"], *entry["args"]], variables)


def entries_in_the_docs(db):
    text = (TOP / "docs/mcp.md").read_text()
    text = re.sub(r"postgres://app:PASSWORD@[\w.]+/shop", db.url, text)
    text = text.replace("postgres://app@localhost/shop", db.as_role(TRUSTED_USER).url)
    for language, block in re.findall(r"```(json|toml)\n(.*?)```", text, re.DOTALL):
        entry = (tomllib if language == "toml" else json).loads(block)
        if len(entry) == 1:
            (servers,) = entry.values()
            entry = servers["pgtether"]
        if "command" in entry:
            yield entry


def test_the_entries_in_the_docs_launch(db, tmp_path):
    entries = [entry for entry in entries_in_the_docs(db) if entry["command"] == "pgtether"]

    assert len(entries) == 3
    for entry in entries:
        assert_serves([binary(), *entry["args"]], private_environment(tmp_path))


def test_the_docker_entry_in_the_docs_fits_the_image(db, tmp_path):
    """Runs what Docker would: the image's entry point, with its variables and those passed in."""
    (entry,) = (each for each in entries_in_the_docs(db) if each["command"] == "docker")
    image = dict(re.findall(r"(?m)^(ENV|ENTRYPOINT) (.*)", (TOP / "docker/Dockerfile").read_text()))
    split = entry["args"].index("pgtether")
    options, arguments = entry["args"][:split], entry["args"][split + 1 :]

    variables = dict(pair.split("=") for pair in shlex.split(image["ENV"]))
    variables["XDG_STATE_HOME"] = str(tmp_path)
    variables |= {name: entry["env"][name] for flag, name in pairwise(options) if flag == "-e"}

    # A terminal would echo the requests, and mix the log into the replies.
    assert {"-i", "-t", "-it"}.intersection(options) == {"-i"}
    assert json.loads(image["ENTRYPOINT"]) == ["pgtether"]
    assert_serves([binary(), *arguments], variables)
