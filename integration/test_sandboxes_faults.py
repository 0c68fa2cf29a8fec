"""Clones that are interrupted or fail, and the programs that make them."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness.audit import WATCHED, Operator, pick
from harness.cluster import SUPERUSER, servers_under_test
from harness.mcp import HttpClient
from harness.principals import AGENT, ANALYST, principal
from harness.sandboxes import (
    clone,
    config,
    databases,
    leftovers,
    open_shop,
    profiles,
    refusal,
)
from harness.target import Role
from harness.waiting import wait_until


@pytest.fixture
def shop(db):
    return open_shop(db)


def programs_with(tmp_path, db, name, script):
    """The real programs, with `script` run ahead of one."""
    folder = tmp_path / "programs"
    folder.mkdir()
    for program in ("pg_dump", "pg_restore"):
        first = script if program == name else ""
        (folder / program).write_text(f'#!/bin/bash\n{first}\nexec {db.programs / program} "$@"\n')
        (folder / program).chmod(0o755)
    return folder


def stalling_restore(tmp_path, db):
    """Gives the folder, and a function that waits for the stalled process's id."""
    note = tmp_path / "pid"
    script = f"if [[ $* == *--dbname* ]]; then echo $$ > {note}; exec sleep 60; fi"

    def stalled():
        wait_until(lambda: note.exists() and note.read_text(), "the restore has begun")
        return int(note.read_text())

    return programs_with(tmp_path, db, "pg_restore", script), stalled


@pytest.mark.one_server
@pytest.mark.parametrize("ending", ["cancel", "stop", "crash"])
def test_an_interrupted_clone_leaves_nothing(shop, mcp, tmp_path, ending):
    programs, stalled = stalling_restore(tmp_path, shop)
    client = mcp(config=config(shop, programs=programs))
    request = client.start("clone_database")
    pid = stalled()
    # Another process leaves a clone that is under way alone.
    assert profiles(mcp(config=config(shop))) == ["shop"]
    assert len(leftovers(shop)) == 2

    if ending == "cancel":
        parameters = {"requestId": request}
        client.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": parameters})
    elif ending == "stop":
        client.process.terminate()
        assert client.process.wait() == 0
    else:
        client.process.kill()
        client.process.wait()
        os.kill(pid, signal.SIGKILL)
        wait_until(
            lambda: not shop.rows("select from pg_locks where locktype = 'advisory'"), "unlocked"
        )
        mcp(config=config(shop))
    wait_until(lambda: not leftovers(shop), "nothing is left")
    assert ending == "crash" or not Path(f"/proc/{pid}").exists()


@pytest.mark.one_server
@pytest.mark.parametrize("how", ["kill", "new secret"])
def test_a_clone_ends_with_its_principals_sessions(shop, serve, tmp_path, how):
    programs, stalled = stalling_restore(tmp_path, shop)
    text = config(shop, programs=programs, principals=principal(AGENT))
    proxy = serve(config=text, **WATCHED)
    client = HttpClient(proxy, AGENT.password)
    started = client.call("clone_database", **{"async": True})
    pid = stalled()

    if how == "kill":
        Operator(proxy).do("kill", "--principal", AGENT.name)
        error = client.fetch(started).error
        assert (error["code"], error["retryable"]) == ("query_canceled", False)
        assert "an operator" in error["message"]
    else:
        proxy.reload(text.replace(AGENT.password, ANALYST.password))

    wait_until(lambda: not leftovers(shop), "nothing is left")
    assert not Path(f"/proc/{pid}").exists()


@pytest.mark.one_server
def test_a_clone_outlives_an_idle_session_that_the_source_ends(shop, mcp, tmp_path):
    programs = programs_with(tmp_path, shop, "pg_dump", f"read -r < {tmp_path}/go")
    os.mkfifo(tmp_path / "go")
    client = mcp(config=config(shop, programs=programs))
    started = client.call("clone_database", **{"async": True})

    with (tmp_path / "go").open("w"):
        ((idle,),) = shop.rows("select pid from pg_stat_activity where application_name ~ 'mcp'")
        shop.rows(f"select pg_terminate_backend({idle})")
        shop.wait_until_gone(idle)

    assert client.fetch(started).result["profile"] in databases(shop)


@pytest.mark.one_server
def test_a_program_that_is_slow_or_missing_is_named(shop, mcp, tmp_path):
    programs = programs_with(tmp_path, shop, "pg_dump", "exec sleep 60")
    impatient = mcp(config=config(shop, programs=programs, command_timeout="1s"))
    patient = mcp(config=config(shop, programs=programs))

    slow = impatient.call("clone_database").error
    (programs / "pg_dump").unlink()
    missing = patient.call("clone_database").error

    assert pick(slow, "code", "phase", "usable_result") == ("command_timeout", "executing", False)
    assert missing["code"] == "command_failed"
    assert "pg_dump is not installed" in missing["message"]
    assert "container image" in missing["hint"]
    assert leftovers(shop) == []


@pytest.mark.one_server
def test_programs_get_a_password_and_nothing_else(shop, mcp, tmp_path):
    programs, stalled = stalling_restore(tmp_path, shop)
    (programs / "pg_dump").write_text(
        f'#!/bin/bash\necho "$@" > {tmp_path}/arguments\nexec {shop.programs}/pg_dump "$@"\n'
    )
    client = mcp(config=config(shop, programs=programs))
    continuation = client.call("clone_database", **{"async": True}).result["continuation"]
    process = Path(f"/proc/{stalled()}")
    wait_until(lambda: "(sleep) S" in (process / "stat").read_text(), "it sleeps")

    variables = (process / "environ").read_text()
    assert "PGPASSWORD=" in variables
    assert "HOME=" not in variables
    assert "s3cret" not in variables + (tmp_path / "arguments").read_text() + client.log
    assert sorted(entry.name for entry in (process / "fd").iterdir()) == ["0", "1", "2", "3"]
    assert re.search(r"SigBlk:\s0+\n", (process / "status").read_text())
    assert client.call("cancel_query", continuation=continuation)["ok"]
    wait_until(lambda: not leftovers(shop), "nothing is left")


@pytest.mark.one_server
def test_errors_name_the_side_that_failed(shop, mcp):
    def attempt(text, **arguments):
        client = mcp(config=text)
        reply = client.call("clone_database", **arguments)
        assert "s3cret" not in json.dumps(reply) + client.log
        assert leftovers(shop) == []
        return reply.code, reply.error.get("side")

    intruder = shop.as_role(Role(shop.role.name, "bad-s3cret"))
    assert attempt(config(intruder, shop)) == ("postgres_auth_failed", "source")
    assert attempt(config(shop, maker=intruder.role)) == ("postgres_auth_failed", "target")
    assert attempt(config(shop, maker=shop.role)) == ("permission_denied", "target")
    assert attempt(config(shop), postgres_version=shop.version + 1) == (
        "version_mismatch",
        "target",
    )
    assert attempt(config(shop), extensions=[7]) == ("invalid_argument", None)

    shop.execute("create table large as select repeat('x', 1000) from generate_series(1, 1000)")
    assert attempt(config(shop, max_size="100kB"), data=True) == ("sandbox_too_large", "source")
    shop.execute("create function size(text) returns int language internal as 'textlen'", SUPERUSER)
    assert attempt(config(shop)) == ("restore_incompatible", "target")


@pytest.mark.one_server
def test_a_copy_goes_to_a_newer_server_but_not_to_an_older(shop, mcp, cluster_of):
    last = cluster_of(servers_under_test()[-1])
    other = shop
    if last is not shop.cluster:
        other = open_shop(last.empty_database(shop.cleanup))
    old, new = sorted((shop, other), key=lambda db: db.version)

    client = mcp(config=config(old, new))
    assert client.sql("select count(*) from customer", profile=clone(client, data=True)).rows == [
        [3]
    ]
    if old.version < new.version:
        assert refusal(client, postgres_version=old.version) == ("version_mismatch", "target")
        assert refusal(mcp(config=config(new, old))) == ("restore_incompatible", "target")
        outdated = mcp(config=config(new, programs=old.programs))
        assert refusal(outdated) == ("version_mismatch", "source")


def test_column_options_and_rows_that_resemble_them_are_copied(shop, mcp, cluster_of):
    newest = cluster_of(servers_under_test()[-1])
    target = shop if newest is shop.cluster else open_shop(newest.empty_database(shop.cleanup))
    source, target = sorted((shop, target), key=lambda db: db.version)
    line = "ALTER TABLE ONLY t ALTER COLUMN a SET (pg_attver=1);"
    source.execute(f"""
        create table script as select '{line}' as line;
        alter table script alter line set (n_distinct = 5), alter line set statistics 7""")

    client = mcp(config=config(source, target))
    copied = client.sql(
        """select line, 'n_distinct=5' = any(attoptions), attstattarget from script, pg_attribute
           where attrelid = 'script'::regclass and attname = 'line'""",
        profile=clone(client, data=True),
    )

    assert copied.rows == [[line, True, 7]]


@pytest.mark.one_server
def test_the_short_form_finds_the_programs_itself(shop, mcp, monkeypatch):
    monkeypatch.setenv("PATH", str(shop.programs), prepend=os.pathsep)
    text = re.sub(r"(?m)^sandboxes:.*", "sandboxes: scratch", config(shop))
    assert clone(mcp(config=text)) in databases(shop)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("profiles: {a: 'postgres://h/a'}\nsandboxes: a", "is the only profile"),
        ("profiles: {a: 'postgres://h/a'}\nsandboxes: b", "is not a profile"),
        ("sandboxes: {ttl: 1h}", "needs profile"),
        ("sandboxes: {profile: a, programs: .}", "holds no pg_dump"),
    ],
)
def test_a_bad_configuration_is_explained(pgtether, tmp_path, text, complaint):
    (tmp_path / "bad.yaml").write_text(text)
    assert complaint in pgtether("check", "--config", "bad.yaml").stderr
