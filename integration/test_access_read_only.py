"""A read-only session writes nothing, also where its statements do not show that they would."""

import pytest

from harness import oids
from harness.access import COMPUTED_ACCESS_MODE, either_role, set_up_and_watch
from harness.messages import SYNC, bind, function_call, parse, run


@pytest.fixture
def unchanged(db):
    return set_up_and_watch(db)


# No token of these gives the write away. Either the server stops it, or the proxy's check does.
HIDDEN_WRITES = [
    ["select add_row()"],
    ["table adds_row"],
    ["select table_to_xml('adds_row', true, true, '')"],
    ["set default_transaction_read_only = off", "select add_row()"],
    ["set session characteristics as transaction read write", "select add_row()"],
    ["select set_config('default_transaction_read_only', 'off', false)", "select add_row()"],
    ["select set_config('default_' || 'transaction_read_only', '0', false)", "select add_row()"],
    ["begin", "set default_transaction_read_only = off", "commit", "select add_row()"],
    ["begin", "set default_transaction_read_only = off", "commit and chain", "select add_row()"],
    ["discard all", "select add_row()"],
    ["reset all", "select add_row()"],
    [f"select {COMPUTED_ACCESS_MODE}, add_row()"],
    [f"select {COMPUTED_ACCESS_MODE}, add_row(), set_config('transaction_read_only', 'on', true)"],
    [f"copy (select {COMPUTED_ACCESS_MODE}, add_row()) to stdout"],
    [f"explain analyze select {COMPUTED_ACCESS_MODE}, add_row()"],
    ["begin read only", f"select {COMPUTED_ACCESS_MODE}", "select add_row()"],
    ["begin", "savepoint a", f"select {COMPUTED_ACCESS_MODE}, add_row()", "rollback to a"],
    ["begin", f"declare c cursor for select {COMPUTED_ACCESS_MODE}, add_row()", "fetch c"],
    ["begin", f"declare c cursor for select {COMPUTED_ACCESS_MODE}, add_row()", "move all c"],
    [
        "begin",
        f"declare c cursor for select {COMPUTED_ACCESS_MODE}, add_row()",
        "select cursor_to_xml('c', 1, true, true, '')",
    ],
    [
        "prepare p(text) as select set_config($1, null, true), add_row()",
        "execute p('transaction_read_only')",
    ],
    ["prepare p(text) as select add_row()", f"execute p({COMPUTED_ACCESS_MODE})"],
    # No rollback would take these back.
    [f"select {COMPUTED_ACCESS_MODE}, bump()"],
    [f"select {COMPUTED_ACCESS_MODE} union all select bump::text from bumps"],
    [
        "begin",
        f"declare c cursor for select {COMPUTED_ACCESS_MODE}",
        "select cursor_to_xml('c', 1, true, true, ''), bump()",
    ],
]


@either_role
def test_hidden_write_fails_and_leaves_nothing(db, serve, unchanged, role):
    client = serve().as_role(role).wire()
    # Since 16 the server itself refuses to reset transaction_read_only.
    typed = {"25006", "0A000"} if db.version >= 16 else {"25006"}

    for steps in HIDDEN_WRITES:
        forms = [
            lambda steps: [client.query(sql) for sql in steps],
            lambda steps: [client.extended(sql) for sql in steps],
            lambda steps: [client.exchange(*(run(sql) + SYNC for sql in steps), ready=len(steps))],
        ]
        # It cannot share a transaction.
        if "discard all" not in steps:
            forms.append(lambda steps: [client.query("; ".join(steps))])
            forms.append(lambda steps: [client.exchange(*map(run, steps), SYNC)])
        for form in forms:
            errors = [error for replies in form(steps) for error in replies.errors]
            client.ok("commit")
            client.ok("deallocate all")
            assert errors and errors[0].sqlstate in typed, steps
            assert unchanged(), steps
            assert client.value("show transaction_read_only") == "on", steps


def test_portal_cannot_be_run_from_inside_a_function(serve, unchanged):
    client = serve(allow_functions="cursor_to_xml").wire()

    replies = client.exchange(
        parse("select set_config($1, null, true)"),
        bind("transaction_read_only", portal="c"),
        run("select cursor_to_xml('c', 1, true, true, ''), add_row()"),
        SYNC,
    )

    assert replies.error.sqlstate in ("25006", "0A000")
    assert unchanged()


@either_role
def test_function_call_message_gets_no_way_round(db, serve, unchanged, role):
    bystander = db.wire()
    client = serve().as_role(role).wire()

    def call(function, *arguments):
        return function_call(db.value(f"select '{function}'::regproc::oid"), *arguments)

    for message in [
        function_call(oids.SET_CONFIG, "default_transaction_read_only", "off", "f"),
        function_call(oids.LO_CREAT, "-1"),
        function_call(oids.LO_UNLINK, "4242"),
        call("lo_put", "4242", "0", "x"),
        call("add_row"),
        call("nextval", "s"),
        call("pg_terminate_backend", str(bystander.pid), "0"),
    ]:
        replies = client.exchange(message)
        assert replies.summary == "E(25006) Z(I)", message
        assert replies.error.code == "readonly_violation"
    assert client.exchange(call("lo_export", "4242", "escaped")).error.code == "statement_denied"

    client.ok("begin")
    client.exchange(function_call(oids.LO_OPEN, "4242", oids.INV_READ)).succeeded()
    assert client.exchange(function_call(oids.LOREAD, "0", "3")).summary == "V Z(T)"
    assert client.exchange(function_call(oids.LOWRITE, "0", "x")).summary == "E(25006) Z(E)"
    client.ok("commit")

    assert unchanged()
    assert bystander.value("select 'alive'") == "alive"


def test_allowed_function_that_runs_sql_still_cannot_write(serve, unchanged):
    client = serve(config="policies: {default: {allow_functions: [query_to_xml]}}").wire()
    hidden = "select set_config('transaction_read_only', null, true), add_row()"

    replies = client.query(f"select query_to_xml($${hidden}$$, true, true, '')")

    assert replies.error.sqlstate in ("25006", "0A000")
    assert unchanged()
