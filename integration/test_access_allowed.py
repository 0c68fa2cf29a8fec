"""What an access level allows gets the same answer as the server gives directly."""

import pytest

from harness.cluster import SUPERUSER
from harness.conversation import Say, transcript
from harness.messages import COPY_DONE, SYNC, copy_data, query, run

SET_UP = """
create table t (a int primary key, b text);
insert into t values (1, 'one'), (2, 'two');
create table merge (insert int, update int, delete int, "into" int, nextval int, dblink int);
insert into merge values (1, 2, 3, 4, 5, 6);
create sequence s;
create procedure add_row() language sql as $$ insert into t values (9, 'nine') $$;
select lo_from_bytea(4242, 'abc');
"""

TRANSACTIONS = [
    "begin isolation level repeatable read",
    "set transaction read only",
    "savepoint a",
    "lock table t, merge in access share mode",
    "lock t in row share mode",
    "declare c scroll cursor for select * from t order by a",
    "fetch 2 from c",
    "move backward 1 in c",
    "close c",
    "rollback to a",
    "release a",
    "set constraints all deferred",
    "commit and chain",
    "rollback",
    "start transaction isolation level serializable, read only, deferrable",
    "end",
    "declare held cursor with hold for table t",
    "fetch all held",
    "prepare p(int) as select b from t where a = $1",
    "execute p(1)",
    "explain (costs off) execute p(1)",
    "deallocate p",
]

READS = [
    "show work_mem",
    "explain (analyze, costs off, timing off, summary off, buffers off) select 1",
    "explain (costs off) delete from t",
    "explain (analyze off, costs off) insert into t values (nextval('s'))",
    "explain (costs off) create table made as select 1",
    "copy t to stdout",
    "copy (select b from t) to stdout (format csv, header)",
    "listen news",
    "select pg_advisory_lock(1), pg_try_advisory_xact_lock_shared(2)",
    "select lo_get(4242), loread(lo_open(4242, 262144), 2)",
    "select table_to_xml('t', true, true, ''), ts_rewrite('a & b', 'a', 'c')",
    "select pg_current_xact_id_if_assigned(), last_value from s",
    "select * from t for read only",
    "set work_mem = '8MB'",
    "set search_path to public, pg_catalog",
    "set time zone 'Asia/Tokyo'",
    "set my.tenant = 'a'",
    "select set_config('my.' || 'tenant', 'b', false)",
    "select set_config(name, '9MB', false) from pg_settings where name = 'work_mem'",
    "select current_setting('my.tenant'), current_setting('work_mem')",
    "set session characteristics as transaction isolation level repeatable read",
]

SENT_BY_POOLS = [
    "select pg_advisory_unlock_all()",
    "close all",
    "unlisten *",
    "reset all",
    "deallocate all",
    "set role app",
    "reset role",
    "set session authorization default",
    "discard temp",
    "discard sequences",
    "discard plans",
    "-- ping",
    ";",
]

KEYWORDS_OUT_OF_PLACE = [
    "select 'delete from t; drop table t'",
    "select E'it\\'s; truncate t', 'a\\', '; vacuum'",
    "select $$; begin read write; $$, $a$ $$ nextval('s') $$ $a$",
    "select 1 -- ; delete from t for update\n",
    "/* delete /* nested; */ from t; */ select 1",
    "select 'one'\n'; drop table t'",
    "select U&'\\0064elete', U&\"\\0061\" from t",
    'select 1 as "delete from t; --", 2 as into, 3 as for, 4 update',
    'select insert, update, delete, "into", m.into, nextval, m.dblink from merge m',
    "select (delete), substring('abc' for update), overlay('a' placing 'b' from 1) from merge",
    "with update as (select 1 as delete) select delete from update",
    "select b as pg_terminate_backend from t pg_read_file",
]

NEWER_THAN_15 = [
    "select * from (select 1)",
    "select 1_000_000, 0x1F, 0o17, 0b101, 1_0.5e1_0",
    "select '{}' is json object with unique keys",
    "select json_object('a': 1, 'b' value 2 absent on null returning jsonb)",
    "select json_array(select a from t order by a), json_arrayagg(b order by a) from t",
    "select json_value('{\"a\": 1}', '$.a' returning int default 0 on error)",
    "select json_query('[1]', '$[*]' with wrapper), json_exists('1', '$'), json_serialize('1')",
    """select * from json_table('[{"a": 1}]', '$[*]' columns (
         n for ordinality, update int path '$.a', nested path '$.b' columns (delete text)))""",
    "select timestamptz '2020-01-01 00:00Z' at local, any_value(a), system_user from t",
    "select array_sort(array[2, 1]), casefold('A' collate pg_unicode_fast)",
    "explain (generic_plan, costs off) delete from t returning with (old as o) o.a",
    """explain (costs off) merge into t using merge on a = insert
       when not matched by source then delete returning merge_action()""",
]

CHANGES_TO_ROWS = [
    "insert into t values (nextval('s') + 2, 'three') returning *",
    "insert into t values (1, 'uno') on conflict (a) do update set b = excluded.b",
    "update t set b = upper(b) where a = 2",
    "with gone as (delete from t where a = 3 returning *) table gone",
    "merge into t using merge on a = insert when matched then update set b = 'merged'",
    "call add_row()",
    "begin read write",
    "select * from t order by a for update skip locked",
    "lock t in row exclusive mode",
    "select lo_put(4242, 0, 'x')",
    "commit",
    "notify news",
    "select pg_notify('news', '')",
    "create temp table scratch as select * from t",
    "create index on scratch (a)",
    "alter table scratch add c serial",
    "analyze scratch",
    "create temp view v as table scratch",
    "select a into temp other from v",
    "truncate scratch, other",
    "drop view v",
    "drop table if exists scratch, other, missing",
    "select * from t order by a",
]

DEFINITIONS = [
    "create schema app",
    "create type app.mood as enum ('low')",
    "alter type app.mood add value 'high'",
    "create domain app.positive as int check (value > 0)",
    "create table app.role (id serial primary key, a int references t) partition by hash (id)",
    "create table app.part partition of app.role for values with (modulus 1, remainder 0)",
    "alter table app.role detach partition app.part concurrently",
    "create index concurrently on t (b)",
    "create extension citext",
    "create function app.f() returns trigger language plpgsql as $$ begin return new; end $$",
    "create function g() returns int begin atomic select 1; return case when true then 2 end; end",
    "create trigger f before insert on t for each row execute function app.f()",
    "create rule r as on update to merge do also (select 1; select 2)",
    "create policy own on t using (b = current_user)",
    "alter table t disable trigger user",
    "create materialized view m as table t",
    "refresh materialized view m",
    "comment on table t is 'create role'",
    "grant select on all tables in schema app to public",
    "alter default privileges revoke execute on functions from public",
    "alter default privileges grant execute on functions to public",
    "do $$ begin execute format('alter table %I add c int', 't'); end $$",
    "vacuum (full, analyze) t",
    "reindex table t",
    "cluster t using t_pkey",
    "truncate t cascade",
    "create database shadow",
    "drop database shadow",
    "drop schema app cascade",
]


def simple(sql):
    return query(sql)


def extended(sql):
    return run(sql) + SYNC


either_protocol = pytest.mark.parametrize("form", [simple, extended])


@pytest.fixture
def expect_same(db, serve):
    """Plays statements to the server and to the proxy, each on a database that is newly set up."""

    def answers(target, conversation):
        db.cluster.empty_database(db.cleanup)
        db.execute(SET_UP)
        lines = transcript(target.wire(), conversation)
        # Row descriptions hold OIDs, which are new each time. Parameters come in no fixed order.
        parameters = sorted(line for line in lines if line[0] == "S")
        return [line for line in lines if line[0] not in "TS"] + parameters

    def compare(conversation, may_fail=False, **settings):
        direct = answers(db, conversation)
        assert may_fail or not [line for line in direct if line.startswith("E")]
        assert answers(serve(**settings), conversation) == direct

    return compare


@either_protocol
def test_read_only_allows_what_a_standby_does(expect_same, form):
    statements = [*TRANSACTIONS, *READS, *SENT_BY_POOLS, "discard all", *KEYWORDS_OUT_OF_PLACE]

    expect_same([form(sql) for sql in statements])


def test_read_only_allows_the_same_in_scripts(expect_same):
    scripts = [TRANSACTIONS, READS, SENT_BY_POOLS, KEYWORDS_OUT_OF_PLACE]

    expect_same(["\n;".join(script) for script in scripts])


@either_protocol
def test_newer_syntax_is_the_servers_to_judge(db, expect_same, form):
    expect_same([form(sql) for sql in NEWER_THAN_15], may_fail=db.version < 18)


@either_protocol
def test_read_write_allows_changes_to_rows_and_temporary_tables(db, expect_same, form):
    copy = [Say(form("copy t from stdin"), until="G"), copy_data("7\tseven\n") + COPY_DONE]
    if form is extended:
        copy[-1] += SYNC
    changes = [sql for sql in CHANGES_TO_ROWS if db.version >= 15 or not sql.startswith("merge")]

    expect_same([*copy, *map(form, changes)], access="read-write")


@either_protocol
def test_schema_allows_definitions_and_maintenance(expect_same, form):
    expect_same([form(sql) for sql in DEFINITIONS], access="schema", max_rows_dropped=10)


@pytest.mark.one_server
def test_unrestricted_allows_roles_files_programs_and_signals(db, serve):
    bystander = db.wire()
    client = serve(access="unrestricted").as_role(SUPERUSER).wire()

    client.ok("create role passing; grant passing to app; drop role passing")
    client.ok("alter system reset work_mem")
    client.ok("create table t (a int); copy t from program 'echo 7'")
    assert client.value("table t") == "7"
    assert client.value("select pg_read_file('PG_VERSION')") == f"{db.version}\n"
    assert client.value(f"select pg_terminate_backend({bystander.pid})") == "t"
    db.wait_until_gone(bystander.pid)


def test_describe_schema_waits_for_no_partition(db, mcp):
    db.execute(
        "create table plain (a int); create table event (day int) partition by list (day);"
        "create table busy partition of event for values in (1)"
    )
    client = mcp(lock_timeout="100ms")

    db.wire().ok("begin; lock busy")

    assert [row[0] for row in client.call("describe_schema").rows] == ["event", "plain"]
    assert "into 1 partitions" in client.call("describe_schema", name="event").rows[0][2]
    assert client.sql("table plane").error["suggestions"] == ["plain"]
