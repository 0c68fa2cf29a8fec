#include "rules/sql/functions.h"

#include <fstream>
#include <sstream>
#include <string>

#include "tests/rules/sql/support.h"

namespace pgtether::sql {
namespace {

TEST(GuardedFunctions, AreFoundInEverySpelling) {
  for (const Access access : {Access::kReadOnly, Access::kReadWrite, Access::kSchema}) {
    expect_refused(
        at(access), Code::kStatementDenied,
        {"select PG_TERMINATE_BACKEND(1)",
         "select db.pg_catalog . pg_terminate_backend(1)",
         "select \"pg_terminate_backend\" /* a */ -- b\n (1)",
         "select U&\"pg_terminate_backen\\0064\"(1)",
         "select U&\"pg_terminate_backen!0064\" UESCAPE '!' (1)",
         "select (pid).pg_terminate_backend from pg_stat_activity",
         "select (1).abs.pg_terminate_backend.text",
         "select a[1].pg_cancel_backend, 1",
         "select $1.pg_cancel_backend",
         "select p.pg_cancel_backend from unnest(array[1]) p",
         "delete from t using abs(1) p where p.pg_cancel_backend",
         "select * from t, lateral pg_ls_dir('.')",
         "select * from rows from (abs(1), pg_ls_dir('.'))",
         "select 1 from t tablesample system (length(pg_read_file('a')))",
         "select query_to_xml('select 1', true, true, '')",
         "select ts_rewrite(q, concat('a', 'b'))",
         "explain select dblink_exec('a', 'b')",
         "execute p(pg_read_file('a'))",
         "call p(lo_import('a'))",
         "prepare p as select pg_reload_conf()",
         "copy t from stdin where pg_cancel_backend(a)",
         "create view v as select pg_read_file('a')",
         "create table t (a text default pg_read_file('a'))",
         "create operator ! (rightarg = int, function = pg_catalog.pg_cancel_backend)",
         "alter function pg_cancel_backend rename to f",
         "do $$ begin null; perform pg_terminate_backend(1); end $$",
         "create function f() returns bool language sql as 'select pg_cancel_backend(1)'",
         "create function f(a bool default pg_cancel_backend(1)) returns bool return a",
         "create procedure p() begin atomic select 1; select pg_cancel_backend(1); end",
         "create rule r as on insert to t do (select 1; select pg_cancel_backend(1))"});
  }
}

TEST(GuardedFunctions, AreAllInTheReference) {
  std::ifstream file("docs/access.md");
  ASSERT_TRUE(file) << "run the tests from the top of the checkout";
  std::stringstream page;
  page << file.rdbuf();
  for (const FunctionGroup& group : guarded_functions()) {
    for (const std::string_view name : group.names.words()) {
      EXPECT_NE(page.str().find('`' + std::string(name) + '`'), std::string::npos) << name;
    }
  }
}

TEST(DenyFunctions, HoldAtEveryLevel) {
  const Policy policy{.access = Access::kUnrestricted,
                      .deny_functions = {"pg_sleep", "send_*", "i*"},
                      .allow_functions = {"send_mail"}};
  expect_refused(policy, Code::kStatementDenied,
                 {"select pg_sleep(1)", "select app.\"Send_Mail\"()", "select (u).send_mail from u",
                  "select u.pg_sleep from u", "call send_all()",
                  "do 'begin perform send_mail(); end'", "select 'unterminated"});
  expect_allowed(policy, {"select pg_sleep_for('1s')", "select o.send_date from o where a in (1)",
                          "insert into send_log (a) values (1)"});
}

TEST(AllowFunctions, LiftTheBuiltInListButNotTheGate) {
  const Policy policy{.allow_functions = {"pg_ls_*", "pg_notify", "query_to_xml"}};
  expect_allowed(policy, {"select pg_ls_waldir()", "select pg_notify('a', 'b')"});
  expect_refused(policy, Code::kStatementDenied, {"select pg_read_file('a')"});
  EXPECT_FALSE(read("select pg_notify('a', 'b')", policy).pure_read);
  EXPECT_EQ(read("select query_to_xml(a, true, true, '')", policy).settings,
            SettingsChange::kUnknown);
}

TEST(FunctionCall, AllowsLargeObjectsByLevel) {
  constexpr std::uint32_t kLoread = 954;
  constexpr std::uint32_t kLowrite = 955;
  constexpr std::uint32_t kLoExport = 765;
  constexpr std::uint32_t kSetConfig = 2078;
  EXPECT_FALSE(function_call(kLoread, {}).refusal);
  EXPECT_FALSE(function_call(kLoread, {}).pure_read);
  EXPECT_EQ(function_call(kLowrite, {}).refusal.value().code, Code::kReadonlyViolation);
  EXPECT_FALSE(function_call(kLowrite, at(Access::kReadWrite)).refusal);
  EXPECT_TRUE(function_call(kLoExport, at(Access::kSchema)).refusal);
  EXPECT_TRUE(function_call(kSetConfig, at(Access::kSchema)).refusal);
  EXPECT_FALSE(function_call(kSetConfig, at(Access::kUnrestricted)).refusal);
  EXPECT_TRUE(function_call(kLoread, {.deny_functions = {"lo*"}}).refusal);
  EXPECT_TRUE(function_call(kLoread, {.pinned_settings = {"role"}}).refusal);
}

}  // namespace
}  // namespace pgtether::sql
