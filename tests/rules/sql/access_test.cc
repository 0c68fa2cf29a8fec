#include <gmock/gmock.h>

#include <string>

#include "tests/rules/sql/support.h"

namespace pgtether::sql {
namespace {

using testing::ElementsAre;

// Allowed at `level` and above, and refused below.
void expect_needs(Access level, Texts texts) {
  for (const std::string_view text : texts) {
    for (const Access access :
         {Access::kReadOnly, Access::kReadWrite, Access::kSchema, Access::kUnrestricted}) {
      const Statement statement = read(text, at(access));
      EXPECT_EQ(to_string(statement.needs), to_string(level)) << text;
      EXPECT_EQ(statement.refusal.has_value(), access < level) << text;
    }
  }
}

TEST(ReadOnly, AllowsWhatAStandbyAllows) {
  expect_needs(Access::kReadOnly,
               {"select * from t",
                "(select 1) union (values (2))",
                "table t",
                "with a as (select 1) table a",
                "select * from json_table(j, '$' columns (n for ordinality)) where j is json",
                "select some syntax of a later version",
                "select 1 for read only",
                "begin isolation level serializable, read only",
                "start transaction",
                "commit",
                "end",
                "abort",
                "savepoint a",
                "release a",
                "rollback to a",
                "set constraints all deferred",
                "set work_mem = '1GB'",
                "set role x",
                "set session authorization default",
                "reset all",
                "show all",
                "set transaction_read_only = on",
                "select set_config('transaction_read_only', 'on', true)",
                "set transaction snapshot '1'",
                "discard all",
                "discard temp",
                "listen a",
                "unlisten *",
                "prepare p(int) as select $1",
                "execute p(1)",
                "deallocate all",
                "declare c cursor with hold for select 1",
                "fetch all from c",
                "move c",
                "close all",
                "copy t (a, b) to stdout with (format csv)",
                "copy (select 1) to stdout",
                "lock table a, b in access share mode nowait",
                "select pg_advisory_lock(1), lo_get(1)",
                "select ts_rewrite(q, to_tsquery('a', 'b'), r) from t"});
}

TEST(ReadOnly, IgnoresKeywordsUsedAsNames) {
  expect_needs(
      Access::kReadOnly,
      {"select 1 as delete", "select delete from t", "select (1) delete from t",
       "select update, \"into\" from t", "select t.for, t.into update from t", "select 1 as into",
       "select (update), (insert) from merge", "select 1 as for, share from t",
       "select substring(x for 2), substring(x for update), overlay(a placing b from 1 for share)",
       "select substring((select 'a') for share) from t", "select xmlelement(name into, 1)",
       "with update as (select 1), insert(delete) as (table update) select delete from insert",
       "with recursive as (select 1) table recursive",
       "with recursive a as (select 1) cycle update set delete using insert select 1",
       "select 'delete from t; drop table t' -- for update", "select $$ into $$ /* nextval('s') */",
       "select nextval, t.nextval, t.dblink, pg_read_file from public.dblink t",
       "select t.nextval, t.http from t, unnest(a)",
       "with dblink(a) as (select 1) select 1 from t as setval(a)"});
}

TEST(ReadOnly, AllowsPlanningAWrite) {
  expect_needs(
      Access::kReadOnly,
      {"explain delete from t", "explain verbose insert into t values (nextval('s'))",
       "explain (analyze false) update t set a = 1",
       "explain (analyze, analyze 'OFF') delete from t",
       "explain (analyze 0, costs) create table u as select 1", "explain (select 1) for update",
       "explain analyze select 1", "explain select 1 as analyze"});
}

TEST(ReadWrite, AddsChangesToRows) {
  expect_needs(Access::kReadWrite,
               {"INSERT INTO t VALUES (1)",
                "update t set a = 1",
                "/**/delete from t",
                "call p()",
                "merge into t using u on true when matched then delete",
                "copy t from stdin",
                "copy binary t from stdout",
                "with a as (delete from t returning *) select * from a",
                "with a as (select 1), b as not materialized (update t set a = 1) select 1",
                "((with a as (with b as (select 1) insert into t table b) select 1))",
                "with recursive a as (select 1) search depth first by set set set delete from t",
                "copy (delete from t returning *) to stdout",
                "prepare p as delete from t",
                "select * from t for update",
                "select * from (select * from t for no key update) a",
                "select ((table t) for key share)",
                "declare c cursor for select * from t for share",
                "select substring((select a from t for update) for 1)",
                "lock t in row exclusive mode",
                "notify a",
                "select pg_notify('a', 'b')",
                "select txid_current()",
                "select nextval('s')",
                "select lo_unlink(1)",
                "explain execute p(lo_create(0))",
                "update pg_settings set setting = '0'"});
}

TEST(ReadWrite, AddsRunningAWriteUnderExplain) {
  expect_needs(
      Access::kReadWrite,
      {"explain analyze delete from t", "EXPLAIN ANALYSE VERBOSE delete from t",
       "explain (costs off, analyse) delete from t", "explain (\"analyze\" true) delete from t",
       "explain (U&\"\\0061nalyze\") delete from t",
       "explain (analyze off, analyze on) delete from t",
       "explain (analyze E'\\x6fn') delete from t"});
}

TEST(ReadWrite, AddsLeavingReadOnlyMode) {
  expect_needs(Access::kReadWrite,
               {"begin read write", "start transaction read only, read /**/ write",
                "set transaction isolation level serializable read write",
                "set local transaction read write", "set transaction_read_only = off",
                "set session \"Transaction_Read_Only\" to default", "reset transaction_read_only",
                "select set_config('transaction_read_only', null, true)",
                "select pg_catalog.set_config($$TRANSACTION_READ_ONLY$$::text, 'on' || 'x', true)",
                "declare c cursor with hold for select set_config(a, b, true) from t"});
}

TEST(ReadWrite, AddsTemporaryRelations) {
  expect_needs(
      Access::kReadWrite,
      {"create temp table t (a int)", "create global temporary table t as select 1",
       "create table if not exists pg_temp.t (a int)", "create or replace temp view v as select 1",
       "select 1 into temp t", "select 1 into local temporary table t", "select 1 into pg_temp.t",
       "drop table pg_temp.a, pg_temp.b", "create index on pg_temp.t (a)",
       "alter table pg_temp.t add b int"});
}

TEST(ReadWrite, ListsTheNamesThatMustBeTemporary) {
  const auto names = [](std::string_view text) {
    const Statement statement = read(text, at(Access::kReadWrite));
    EXPECT_TRUE(statement.refusal) << text;
    return statement.only_if_temporary;
  };
  EXPECT_THAT(names("drop table if exists A, pg_temp.b, \"C\" cascade"), ElementsAre("a", "C"));
  EXPECT_THAT(names("create unique index i on only t using btree (a, b)"), ElementsAre("t"));
  EXPECT_THAT(names("truncate table only (a), b *, c"), ElementsAre("a", "b", "c"));
  EXPECT_THAT(names("analyze (verbose) a (x, y), b"), ElementsAre("a", "b"));
  for (const std::string_view text : {"analyze", "drop table a, public.b", "drop schema a",
                                      "alter table all in tablespace a set tablespace b",
                                      "create index on t (pg_read_file(a))"}) {
    EXPECT_THAT(names(text), ElementsAre()) << text;
  }
  EXPECT_THAT(read("drop table t").only_if_temporary, ElementsAre());
}

TEST(ReadWrite, TakesMoreThan64NamesToBePermanent) {
  std::string drop = "drop table t";
  for (int count = 1; count < 64; ++count) drop += ", t" + std::to_string(count);
  EXPECT_EQ(read(drop, at(Access::kReadWrite)).only_if_temporary.size(), 64);
  EXPECT_THAT(read(drop + ", more", at(Access::kReadWrite)).only_if_temporary, ElementsAre());
  expect_needs(Access::kSchema, {drop + ", more"});
}

TEST(Schema, AddsDefinitionsAndMaintenance) {
  expect_needs(Access::kSchema,
               {"create table t (id serial, h int references http (id))",
                "select 1 into t",
                "select 1 as as into t",
                "select 1 into temp from t",
                "select 1 into temp.t",
                "explain analyze create table t as select 1",
                "create materialized view v as select 1",
                "refresh materialized view v",
                "create database d",
                "drop database d with (force)",
                "alter database d rename to e",
                "alter table t disable trigger all",
                "create type m as enum ('a')",
                "create extension if not exists \"uuid-ossp\"",
                "comment on table t is 'a'",
                "grant select (a) on t to r",
                "revoke all on parameter from r",
                "truncate t",
                "vacuum",
                "analyse t",
                "reindex table t",
                "cluster",
                "lock t",
                "lock t in share row exclusive mode",
                "do $$ begin raise notice 'pg_read_file(1)'; end $$",
                "select gin_clean_pending_list('i')",
                "create function pg_temp.f() returns void language plpgsql as 'begin end'",
                "create function f(language text) returns setof language stable as 'table "
                "language' language 'sql'",
                "create function f(language text) returns bool return language is null"});
}

TEST(Unrestricted, AddsRolesSettingsFilesAndPrograms) {
  expect_needs(Access::kUnrestricted,
               {"create role r",
                "alter user r superuser",
                "grant a to b",
                "grant set on parameter work_mem to r",
                "drop owned by r",
                "reassign owned by a to b",
                "alter system set a = 1",
                "alter database d set a = 1",
                "update pg_authid set rolsuper = true",
                "delete from only (pg_catalog.pg_class)",
                "copy pg_authid from stdin",
                "checkpoint",
                "load 'a'",
                "copy t to '/tmp/a'",
                "copy t from program 'a'",
                "copy (select 1) to program 'a'",
                "create tablespace t location '/a'",
                "create server s foreign data wrapper w",
                "create foreign table t () server s",
                "create subscription s connection 'a' publication p",
                "create or replace trusted language l",
                "create extension file_fdw",
                "create extension \"dblink\"",
                "create extension plpython3u",
                "create function f() returns int as 'a', 'b' language C",
                "do language plperlu 'a'",
                "create function f() returns int set a = return language E'\\x63' as 'a'",
                "frobnicate t",
                "select 'a; select 1"});
}

TEST(Unrestricted, AddsTwoPhaseCommit) {
  expect_needs(Access::kUnrestricted,
               {"prepare transaction 'a'", "commit prepared 'a'", "rollback prepared 'a'"});
}

TEST(Unrestricted, IsNeededForWhatABodySpellsOut) {
  expect_needs(
      Access::kUnrestricted,
      {"do $$ begin create role r; end $$",
       "do $$ begin if not exists (select) then create user r; end if; end $$",
       "do $$ declare a int; begin a := 1; alter user r superuser; end $$",
       "do $$ begin for a in 1..2 loop grant a to b; end loop; end $$",
       "do 'begin copy t to program ''a''; end'", "do 'begin perform pg_read_file(''a''); end'",
       "do $$ begin execute 'drop role ' || r; end $$",
       "do $$ begin execute format('select pg_terminate_backend(%s)', 1); end $$",
       "do $$ begin do $a$ begin update pg_authid set a = 1; end $a$; end $$",
       "create function f() returns void language sql as 'copy (select 1) to ''/a'''",
       "do $$ do $a$ do $b$ do $c$ do $d$ $d$ $c$ $b$ $a$ $$"});
  expect_needs(
      Access::kSchema,
      {"do $$ begin create table role (a int); grant all on role to r; end $$",
       "do $$ begin execute 'grant ' || p || ' on t to r'; end $$",
       "do $$ begin execute 'comment on table t is ''' || c || ''''; end $$",
       "do $$ begin copy := 1; select case when a then copy else drop end; end $$",
       "do $$ begin raise notice 'create role r'; delete from t returning a into b; end $$",
       "do $$ do $a$ do $b$ do $c$ $c$ $b$ $a$ $$"});
}

TEST(ReadOnly, TakesOnlyLocksThatStopNoWriter) {
  expect_needs(Access::kReadOnly, {"lock t in access share mode", "lock t in row share mode"});
}

TEST(ReadOnly, DoesNotCountOnTheServerBesideAComputedSetting) {
  expect_needs(Access::kReadWrite,
               {"select set_config($1, null, true), s.nextval from unnest($2) s",
                "select set_config($1, $2, true), f()", "select set_config($1, $2, true), (1).f",
                "select set_config(a, b, true) from v", "execute p(set_config($1, null, true))",
                "select set_config($1, 'a'::text || null, true), f()",
                "select cursor_to_xml('c', 1, true, true, '')"});
  expect_needs(Access::kReadOnly, {"select set_config($1, $2, true), set_config($3, $4, true)",
                                   "select set_config(name, reset_val, false) from pg_settings",
                                   "select set_config(a, 'on', true), f() from v"});

  const Policy allows{.allow_functions = {"cursor_to_xml"}};
  expect_refused(allows, Code::kReadonlyViolation,
                 {"declare c cursor with hold for select cursor_to_xml('d', 1, true, true, '')"});
  const Statement fetches = read("select cursor_to_xml('c', 1, true, true, '')", allows);
  EXPECT_FALSE(fetches.refusal);
  EXPECT_FALSE(fetches.pure_read);
  EXPECT_EQ(fetches.settings, SettingsChange::kUnknown);
}

TEST(Refusal, IsTypedByTheSessionsLevel) {
  expect_refused(at(Access::kReadOnly), Code::kReadonlyViolation,
                 {"delete from t", "drop table t", "checkpoint", "select nextval('s')"});
  expect_refused(at(Access::kReadWrite), Code::kStatementDenied, {"drop table t", "checkpoint"});
}

TEST(Refusal, NamesTheCauseAndTheLevel) {
  const Cases<std::string> cases = {
      {"delete from t where secret = 'a'", "DELETE needs access level read-write"},
      {"create table t ()", "CREATE TABLE needs access level schema"},
      {"select 1 for no key update", "SELECT FOR NO KEY UPDATE needs access level read-write"},
      {"select nextval('s')", "nextval() needs access level read-write"},
      {"create 'secret'", "CREATE needs access level schema"},
      {"drop é", "DROP ?? needs access level schema"},
      {"delete from t where pg_cancel_backend(1)",
       "pg_cancel_backend() signals other processes and needs access level unrestricted"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_EQ(read(text).refusal.value().message,
              "pgtether: " + cause + ", but this session is read-only; ask the user to raise it");
  }
}

TEST(Refusal, IsAlsoGivenInObserveMode) {
  EXPECT_TRUE(read("delete from t", {.mode = Mode::kObserve}).refusal);
}

TEST(Refusal, DoesNotDependOnDepth) {
  const auto nested = [](const std::string& text) {
    return std::string(1000, '(') + text + std::string(1000, ')');
  };
  expect_needs(Access::kReadOnly, {"select " + nested("a") + " delete from t", nested("select 1")});
  expect_needs(Access::kReadWrite,
               {nested("with a as (delete from t) select 1"), nested("table t for update")});
  expect_needs(Access::kSchema, {nested("select 1 into t")});
}

}  // namespace
}  // namespace pgtether::sql
