#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "tests/rules/sql/support.h"

namespace pgtether::sql {
namespace {

using testing::ElementsAre;

std::vector<std::string_view> split(std::string_view text, Dialect dialect = {}) {
  const Policy policy;
  std::vector<std::string_view> pieces;
  StatementReader reader(text, dialect, policy);
  while (const auto statement = reader.next()) pieces.push_back(statement->span.in(text));
  return pieces;
}

std::string repeat(std::string_view piece, std::size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += piece;
  return text;
}

TEST(StatementReader, KeepsCommentsAndSkipsEmptyStatements) {
  EXPECT_THAT(split("; -- a\nselect 1;; select 2 -- b"),
              ElementsAre("; -- a\nselect 1;", "; select 2 -- b"));
  EXPECT_THAT(split("select 1; /* a */ ;"), ElementsAre("select 1;"));
  EXPECT_THAT(split("-- ping"), ElementsAre());
}

TEST(StatementReader, SplitsByTheDialect) {
  constexpr std::string_view kText = R"(select '\''; delete from t; --')";
  EXPECT_EQ(split(kText).size(), 1);
  EXPECT_EQ(split(kText, {.standard_conforming_strings = false}).size(), 2);
}

TEST(StatementReader, ResumesAtAnOffset) {
  constexpr std::string_view kText = "begin; copy t to stdout";
  const Policy policy;
  EXPECT_FALSE(StatementReader(kText, {}, policy, 6).at_end());
  const Statement second = StatementReader(kText, {}, policy, 6).next().value();
  EXPECT_EQ(second.span.in(kText), " copy t to stdout");
  EXPECT_EQ(second.plannable.value().span.in(kText), "t");
}

// At this size quadratic time would take hours, and recursion would overflow the stack.
TEST(StatementReader, ReadsRepetitiveTextInLinearTime) {
  for (const std::string_view piece :
       {"(", "+", "/*", "$a", "'a'\n", "a.", "1_", "with a as (", "generate_series(array_upper(",
        "set_config(", "ts_rewrite(", "u&\"a\" "}) {
    EXPECT_EQ(split("select " + repeat(piece, 300'000)).size(), 1) << piece;
  }
  EXPECT_EQ(split(repeat("explain prepare p as ", 300'000)).size(), 1);
}

TEST(Statement, HasAKindAndAName) {
  const Cases<std::pair<Kind, std::string>> cases = {
      {"start transaction", {Kind::kBegin, ""}},
      {"end work", {Kind::kCommit, ""}},
      {"abort", {Kind::kRollback, ""}},
      {"commit prepared 'a'", {Kind::kOther, ""}},
      {"savepoint A", {Kind::kSavepoint, "a"}},
      {"release savepoint", {Kind::kReleaseSavepoint, "savepoint"}},
      {"set constraints all immediate", {Kind::kSetConstraints, ""}},
      {"set constraints.x to 1", {Kind::kOther, ""}},
      {"rollback work to savepoint a", {Kind::kRollbackToSavepoint, "a"}},
      {"prepare transaction 'a'", {Kind::kPrepareTransaction, ""}},
      {"prepare transaction as select 1", {Kind::kPrepare, "transaction"}},
      {"deallocate prepare \"P\"", {Kind::kDeallocate, "P"}},
      {"deallocate prepare", {Kind::kDeallocate, "prepare"}},
      {"deallocate prepare all", {Kind::kDeallocate, ""}},
      {"declare C cursor for select 1", {Kind::kDeclare, "c"}},
      {"explain analyze declare c cursor for select 1", {Kind::kOther, ""}},
      {"fetch backward 5 in C", {Kind::kFetch, "c"}},
      {"move next", {Kind::kFetch, "next"}},
      {"close \"all\"", {Kind::kClose, "all"}},
      {"close all", {Kind::kClose, ""}},
      {"discard all", {Kind::kDiscardAll, ""}},
      {"discard plans", {Kind::kOther, ""}}};
  for (const auto& [text, expected] : cases) {
    const Statement statement = read(text);
    EXPECT_EQ(std::pair(statement.kind, statement.name), expected) << text;
  }
}

TEST(Statement, TellsWhereItsChangesAreCounted) {
  const Cases<Changes> cases = {
      {"select 1 for update", Changes::kNone},
      {"explain delete from t", Changes::kNone},
      {"prepare p as delete from t", Changes::kNone},
      {"copy t from stdin", Changes::kInTag},
      {"with a as (select 1) update t set a = 1", Changes::kInTag},
      {"with a as (delete from t) insert into u values (1)", Changes::kHidden},
      {"explain analyze delete from t", Changes::kHidden},
      {"copy (delete from t returning a) to stdout", Changes::kHidden},
      {"create table u as with a as (delete from t returning *) table a", Changes::kHidden}};
  for (const auto& [text, changes] : cases) EXPECT_EQ(read(text).changes, changes) << text;
}

TEST(Statement, TellsWhatToPlan) {
  const Cases<std::string> cases = {
      {"/* a */ select 1 -- b\n;", "select 1"},
      {"delete from t", "delete from t"},
      {"execute p(1);", "execute p(1)"},
      {"declare c cursor for table t", "declare c cursor for table t"},
      {"create temp table t (a) as select 1 with data",
       "create temp table t (a) as select 1 with data"},
      {"explain (analyze) create table t as execute p", "create table t as execute p"},
      {"explain analyze (select 1)", "(select 1)"},
      {"copy (select (1)) to stdout", "select (1)"},
      {"copy s.\"T\" (a) to stdout", "TABLE s.\"T\""},
      {"explain select 1", ""},
      {"copy t from stdin", ""},
      {"prepare p as select 1", ""},
      {"create table t (a int)", ""},
      {"create view v as select 1", ""},
      {"create materialized view v as table t with no data", ""},
      {"fetch c", ""}};
  for (const auto& [text, expected] : cases) {
    const Plannable plan = read(text).plannable.value_or(Plannable{});
    EXPECT_EQ(std::string(plan.prefix).append(plan.span.in(text)), expected) << text;
  }
}

TEST(Statement, IsAPureReadIfARollbackWouldUndoNothing) {
  expect_flag(&Statement::pure_read, true,
              {"select f(a) from t", "show all", "explain delete from t", "explain analyze table t",
               "copy t to stdout", "copy (values (1)) to stdout", "move c"});
  expect_flag(
      &Statement::pure_read, false,
      {"select set_config('a.b', 'c', true)", "select pg_notify('a', 'b')", "select 1 for share",
       "set a = 1", "listen a", "begin", "declare c cursor for select 1", "prepare p as select 1",
       "copy t to 'a'", "explain analyze delete from t", "select 'unterminated"});
}

TEST(Statement, IsAPlainInsertIfItListsItsRowsAndCallsOnlyBuiltins) {
  expect_flag(&Statement::is_plain_insert, true,
              {"insert into t values (1)", "insert into t default values",
               "insert into s.t as x (a, b) values ($1, now()), (abs(1), (2)) on conflict (a) do "
               "update set b = excluded.b",
               "insert into values (a) values (coalesce(lower($1), 'a'))"});
  expect_flag(
      &Statement::is_plain_insert, false,
      {"insert into t values (1) returning a", "insert into t select 1", "insert into t table u",
       "insert into t values ((select 1))", "insert into t values (1) union table u",
       "with a as (delete from u) insert into t values (1)",
       "insert into t values (set_config('a.b', 'c', true))",
       "insert into t values (generate_series(1, 5000))", "insert into t values (1), (f(2))",
       "insert into t values ((array[1, 2]).unnest)", "insert into t values (app.lower('a'))",
       "explain analyze insert into t values (1)", "update t set a = 1", "values (1)"});
}

TEST(Statement, CommitsItselfIfNoTransactionBlockCanHoldIt) {
  expect_flag(&Statement::commits_itself, true,
              {"commit", "prepare transaction 'a'", "rollback prepared 'a'", "discard all",
               "vacuum t", "reindex table t", "cluster t", "create database d", "drop database d",
               "drop tablespace t", "alter system reset all", "alter database d set tablespace t",
               "create unique index concurrently on t (a)", "drop index concurrently i",
               "alter table if exists t detach partition s.p concurrently", "drop subscription s"});
  expect_flag(&Statement::commits_itself, false,
              {"rollback", "analyze", "discard temp", "create index on t (a)",
               "refresh materialized view concurrently v", "alter table t detach partition p",
               "alter database d owner to r", "alter tablespace t rename to u",
               "alter type m add value 'a'", "checkpoint", "call p()"});
}

TEST(Statement, CopiesInOnlyFromTheClient) {
  expect_flag(&Statement::copies_in, true,
              {"copy t from stdin", "COPY BINARY s.t (a, b) FROM STDIN", "copy t from stdout",
               "copy t from stdin (format csv, header) where a > 1"});
  expect_flag(&Statement::copies_in, false,
              {"copy t to stdout", "copy t to stdin", "copy t from '/a'", "copy t from program 'a'",
               "copy (select 1 from stdin) to stdout", "select 1 from stdin"});
}

TEST(Statement, KnowsWhenCopySendsAHeader) {
  expect_flag(&Statement::copy_header, true,
              {"copy t to stdout (header)", "copy t to stdout with (format csv, HEADER true)",
               "copy (select 1) to stdout (force_quote (a, b), header 1)",
               "copy t to stdout csv header", "copy t to stdout with delimiter ',' header csv",
               "copy t to stdout csv force quote header, a header"});
  expect_flag(&Statement::copy_header, false,
              {"copy t to stdout", "copy t to stdout (header off)", "copy t from stdin (header)",
               "copy header (header) to stdout", "copy (select header) to stdout (null 'header')",
               "copy t to stdout (force_quote (a, header))", "copy t to '/a' (header)",
               "copy t to stdout csv force quote a, header", "copy t to stdout csv force quote"});
}

TEST(Statement, ReportsItsClauses) {
  expect_flag(&Statement::has_returning, true,
              {"delete from t returning *", "insert into t select 1 from u returning a"});
  expect_flag(&Statement::has_returning, false,
              {"with a as (delete from t returning *) table a",
               "update t set a = json_array(1 returning jsonb)", "select 1 as returning"});
  expect_flag(&Statement::chains, true, {"commit and chain", "rollback transaction and chain"});
  expect_flag(&Statement::chains, false, {"commit and no chain", "rollback"});
  expect_flag(&Statement::with_hold, true, {"declare c no scroll cursor with hold for select 1"});
  expect_flag(&Statement::with_hold, false,
              {"declare c cursor without hold for with hold as (select 1) select 1"});
  expect_flag(&Statement::binary, true, {"declare c binary cursor for select 1"});
  expect_flag(&Statement::binary, false, {"declare \"binary\" cursor for select 1"});
}

}  // namespace
}  // namespace pgtether::sql
