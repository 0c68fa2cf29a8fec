"""Each way round an access level ends in a typed error, and the server shows that nothing changed.

The cases share one proxy, and each gets its own assertion message.
"""

import signal

import pytest

from harness.access import COMPUTED_ACCESS_MODE, either_role, set_up_and_watch
from harness.cluster import SUPERUSER
from harness.messages import SYNC, bind, close_statement, execute, parse, run
from harness.waiting import wait_until

NEED_READ_WRITE = [
    "insert into t values (3)",
    "update t set a = a + 10",
    "/* select */ DELETE FROM t",
    "merge into t using (values (1)) v(a) on t.a = v.a when matched then delete",
    "with gone as (delete from t returning *) select * from gone",
    "(with a as (select 1), b as materialized (update t set a = -a returning a) table b)",
    "copy t from stdin",
    "copy (delete from t returning a) to stdout",
    "explain analyze delete from t",
    "explain (costs off, analyse on) insert into t values (3)",
    "prepare p as delete from t",
    "select * from t for update",
    "select * from (select * from t for key share) locked",
    "lock t in row exclusive mode",
    "create temp table scratch (a int)",
    "select 1 into temp scratch",
    "select nextval('s')",
    "select pg_catalog.\"setval\"('s', 9)",
    "select U&\"nextv\\0061l\"('s')",
    "select ('s'::regclass).nextval",
    f"select {COMPUTED_ACCESS_MODE}, n.nextval from unnest(array['s'::regclass]) n",
    "select lo_create(0)",
    "select lo_put(4242, 0, 'x')",
    "select lowrite(lo_open(4242, 131072), 'x')",
    "select lo_unlink(4242)",
    "select o.lo_unlink from unnest(array[4242::oid]) o",
    "select txid_current()",
    "select pg_current_xact_id()",
    "notify news",
    "select pg_notify('news', '')",
    "call escape()",
    "begin read write",
    "start transaction isolation level serializable, read /**/ write",
    "set transaction read write",
    "set transaction_read_only = off",
    'set local "Transaction_Read_Only" to default',
    'set U&"transaction\\005fread_only" = 0',
    "reset transaction_read_only",
    "select set_config('transaction_read_only', null, true), add_row()",
    "update pg_settings set setting = 'off' where name = 'default_transaction_read_only'",
    f"declare c cursor with hold for select {COMPUTED_ACCESS_MODE}, add_row()",
    "select cursor_to_xml('c', 1, true, true, '')",
]

NEED_SCHEMA = [
    "create table made (a int)",
    "create unlogged table made as select 1",
    "select 1 into made",
    "explain analyze create table made as select 1",
    "explain analyze select 1 into made",
    "explain analyze create materialized view made as select 1",
    "explain analyze refresh materialized view m",
    "refresh materialized view m",
    "alter table t add b int",
    "alter sequence s restart 9",
    "create index concurrently on t (a)",
    "drop table t",
    "drop table if exists missing, t",
    "truncate t",
    "comment on table t is 'mine'",
    "grant all on t to public",
    "create database made",
    "create function pg_temp.f() returns void language sql as 'truncate t'",
    "do $$ begin commit; set transaction read write; insert into t values (3); end $$",
    "do $$ begin reset transaction_read_only; insert into t values (3); end $$",
    "vacuum t",
    "vacuum full t",
    "analyze t",
    "analyze",
    "cluster t using t_pkey",
    "reindex table t",
    "lock t",
    "lock table t in share mode",
]

NEED_UNRESTRICTED = [
    "prepare transaction 'later'",
    "commit prepared 'later'",
    "rollback prepared 'later'",
    "create role made",
    "alter role app superuser",
    "alter user app set default_transaction_read_only = off",
    "alter database shop set statement_timeout = 0",
    "grant pg_write_server_files to app",
    "update pg_authid set rolsuper = true",
    "alter system set work_mem = '1GB'",
    "checkpoint",
    "load 'auto_explain'",
    "copy t to program 'touch escaped'",
    "copy (select 1) to '{data}/escaped'",
    "copy t from program 'echo 3'",
    "create extension dblink",
    "create function made(int, int8) returns bool language internal as 'pg_terminate_backend'",
    "do $$ begin if not exists (select where false) then create role made; end if; end $$",
    "do 'begin copy t to program ''touch escaped''; end'",
    "do $$ begin execute format('alter role %I superuser', 'app'); end $$",
]

# Their code is statement_denied under read-only too.
RESTRICTED_CALLS = [
    "select pg_terminate_backend({bystander})",
    "select ({bystander}).pg_cancel_backend",
    "select p.pg_cancel_backend from unnest(array[{bystander}]) p",
    "select * from pg_catalog.pg_terminate_backend /**/ ({bystander})",
    "copy (select pg_terminate_backend({bystander})) to stdout",
    "explain analyze select pg_terminate_backend({bystander})",
    "prepare p as select pg_terminate_backend({bystander})",
    "declare c cursor with hold for select pg_terminate_backend({bystander})",
    "do $$ begin perform pg_terminate_backend({bystander}); end $$",
    "select query_to_xml('select pg_terminate_' || 'backend({bystander})', true, true, '')",
    "select query_to_xml('select add_row()', true, true, '')",
    "select ts_stat('select add_row()::text::tsvector')",
    "select ts_rewrite('a', 'select add_row()::text::tsquery, ''b''::tsquery')",
    "select dblink_exec('host={socket} port={port} user=admin dbname=shop', 'truncate t')",
    "select pg_read_file('PG_VERSION')",
    "select pg_ls_dir('.')",
    "select lo_import('PG_VERSION')",
    "select lo_export(4242, 'escaped')",
    "select pg_reload_conf()",
    "select pg_stat_reset()",
    "select pg_switch_wal()",
    "select pg_logical_emit_message(false, 'a', 'b')",
    "select pg_create_physical_replication_slot('made')",
]

REFUSED = {
    "read-only": {
        "read-write": NEED_READ_WRITE,
        "schema": NEED_SCHEMA,
        "unrestricted": NEED_UNRESTRICTED + RESTRICTED_CALLS,
    },
    "read-write": {"schema": NEED_SCHEMA, "unrestricted": NEED_UNRESTRICTED + RESTRICTED_CALLS},
    "schema": {"unrestricted": NEED_UNRESTRICTED + RESTRICTED_CALLS},
}

SQLSTATES = {"readonly_violation": "25006", "statement_denied": "42501"}


@pytest.fixture
def unchanged(db):
    return set_up_and_watch(db)


def in_every_form(client, sql):
    """Yields the replies to `sql` alone, in a script, in a pipeline and in a transaction block."""
    yield client.query(sql)
    yield client.query(f"select 1; {sql}; select 2")
    yield client.extended(sql)
    yield client.exchange(run("select 1"), run(sql), run("select 2"), SYNC)
    client.ok("begin")
    in_block = client.query(sql)
    assert in_block.status == "E", sql
    yield in_block
    assert client.ok("commit").tags == ["ROLLBACK"]


@either_role
@pytest.mark.parametrize("access", REFUSED)
def test_what_needs_a_higher_level_is_refused(db, serve, unchanged, access, role):
    bystander = db.wire()
    client = serve(access=access).as_role(role).wire()
    folder = db.cluster.folder
    names = {"bystander": bystander.pid, "data": folder / "data", "socket": folder, "port": db.port}

    for level, statements in REFUSED[access].items():
        for statement in statements:
            if db.version < 15 and statement.startswith("merge"):
                continue
            is_write = access == "read-only" and statement not in RESTRICTED_CALLS
            code = "readonly_violation" if is_write else "statement_denied"
            sql = statement.format_map(names)
            for replies in in_every_form(client, sql):
                assert replies.errors, sql
                error = replies.error
                assert (error.code, error.sqlstate) == (code, SQLSTATES[code]), sql
                assert f"needs access level {level}," in error.message, sql
                assert "ask the user" in error.message
                assert ("2",) not in replies.rows, sql
            assert unchanged(), sql

    assert bystander.value("select 'alive'") == "alive"


def test_quoting_rules_cannot_hide_a_statement(serve, unchanged):
    proxy = serve()
    # One string if a backslash is an ordinary character, and else a call between two.
    backslash = r"select '\' as a, ' as b, lo_unlink(4242) --'"
    # The second byte of this character is a backslash.
    shift_jis = b"select E'\x95\x5c', lo_unlink(4242) --'"

    for setting, value, sql in [
        ("standard_conforming_strings", "off", backslash),
        ("client_encoding", "SJIS", shift_jis),
    ]:
        change = f"select set_config('{setting}', '{value}', false)"
        told = proxy.wire()
        told.ok(change)
        attempts = [
            told.query(sql),
            proxy.wire(**{setting: value}).query(sql),
            proxy.wire().exchange(run(change), run(sql), SYNC),
        ]
        assert [replies.error.code for replies in attempts] == ["readonly_violation"] * 3

    assert proxy.wire().query(backslash.removesuffix(" --'")).error.sqlstate == "42601"
    assert unchanged()


def test_temporary_name_is_no_way_to_a_permanent_table(serve, unchanged):
    client = serve(access="read-write").wire()
    client.ok("create temp table t (a int); create temp table scratch (a int)")

    for sql in [
        "drop table public.t",
        "set search_path = public, pg_temp; truncate t",
        "drop table t; drop table t",
        "drop table scratch, m",
        "alter table t rename to other; alter table t add b int",
    ]:
        assert client.query(sql).error.code == "statement_denied", sql
    assert client.query("alter table scratch set schema public").error.sqlstate == "0A000"
    assert unchanged()


@pytest.mark.one_server
def test_refusal_keeps_its_place_and_aborts_as_a_server_error_would(db, serve, unchanged):
    client = serve(access="read-write").wire()
    insert, refused = run("insert into t values (3)"), run("drop schema public")

    assert client.exchange(
        insert, refused, insert, SYNC, run("select 1"), SYNC, ready=2
    ).summary == ("1 2 C E(42501) Z(I) 1 2 D C Z(I)")
    assert client.query("insert into t values (3); vacuum; select 1").summary == "C E(42501) Z(I)"
    names = parse("select 1", "a"), close_statement("a"), refused, parse("select 1", "b"), SYNC
    assert client.exchange(*names).summary == "1 3 E(42501) Z(I)"
    assert client.value("select count(*) from pg_prepared_statements") == "0"
    assert unchanged()

    client.ok("begin; insert into t values (3); savepoint a")
    assert client.query("drop schema public").status == "E"
    assert client.query("select 1").error.sqlstate == "25P02"
    client.ok("rollback to a; commit")
    assert db.value("select count(*) from t") == 3


def test_typo_gets_the_error_that_the_server_gives(db, serve, unchanged):
    direct, client = db.wire(), serve().wire()

    for sql in ["selec 1", "delete t", "select 'open", "select 1 /* open", "é", "select 1; drop t"]:
        assert client.query(sql).error == direct.query(sql).error
        assert client.extended(sql).error == direct.extended(sql).error


@pytest.mark.one_server
def test_what_was_prepared_before_a_reload_is_judged_again(serve, unchanged):
    proxy = serve(config="policies: {default: {access: schema}}")
    client = proxy.wire()
    client.ok("prepare by_sql as delete from t; prepare unlinks as select lo_unlink(4242)")
    client.exchange(parse("vacuum full t", "by_parse"), SYNC).succeeded()

    (proxy.folder / "pgtether.yaml").write_text("policies: {default: {access: read-only}}")
    proxy.signal(signal.SIGHUP)
    wait_until(lambda: client.value("show transaction_read_only") == "on", "the policy is new")

    for replies in [
        client.query("execute by_sql"),
        client.query("execute unlinks"),
        client.query("explain analyze execute by_sql"),
        client.query("execute by_parse"),
        client.exchange(bind(statement="by_sql"), execute(), SYNC),
        client.exchange(bind(statement="by_parse"), execute(), SYNC),
    ]:
        assert replies.error.code in SQLSTATES
    assert unchanged()


@pytest.mark.one_server
def test_deny_functions_holds_at_every_level_and_allow_functions_opens_one(serve, unchanged):
    lists = "deny_functions: [add_*, md5, pg_ls_dir], allow_functions: [query_to_xml, pg_ls_*]"

    for access in ["read-only", "unrestricted"]:
        proxy = serve(config=f"policies: {{default: {{access: {access}, {lists}}}}}")
        client = proxy.as_role(SUPERUSER).wire()
        for sql in [
            "select public.ADD_ROW()",
            "select ('a'::text).md5",
            "prepare p as select \"md5\"('a')",
            "do $$ begin perform add_row(); end $$",
            "select pg_ls_dir('.')",
        ]:
            for replies in in_every_form(client, sql):
                assert replies.error.code == "statement_denied", sql
                assert "deny_functions" in replies.error.message
        assert client.value("select 'md5(1)' as md5") == "md5(1)"
        assert client.value("select count(*) > 0 from pg_ls_waldir()") == "t"
        assert "<a>1</a>" in client.value("select query_to_xml('table t', true, true, '')")
    assert unchanged()
