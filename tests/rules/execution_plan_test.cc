#include "rules/execution_plan.h"

#include <gtest/gtest.h>

#include "rules/sql/script_reader.h"
#include "tests/rules/sql/support.h"

namespace pgtether {
namespace {

using sql::Cases;

ExecutionPlan make_plan(std::string_view text, const Policy& policy = sql::at(Access::kSchema),
                        const ExecutionContext& context = {}) {
  return plan_execution(sql::read(text, policy), policy, context);
}

TEST(ExecutionPlan, MeasuresWhateverCanRunUserCode) {
  for (const char* text :
       {"table t", "select f()", "select (t).f from t", "select lo_unlink(1)", "select 1 into t",
        "copy t to stdout", "fetch c", "execute p", "call p()", "create table t ()",
        "declare c cursor with hold for select 1", "refresh materialized view v"}) {
    EXPECT_TRUE(make_plan(text).measures_effect) << text;
  }
  for (const char* text :
       {"select 1", "select * from pg_class", "show all", "set a = 1", "begin", "lock t", "vacuum",
        "analyze", "declare c cursor for select f()", "prepare p as delete from t",
        "create index concurrently on t (a)", "drop database d", "set constraints all deferred"}) {
    EXPECT_FALSE(make_plan(text).measures_effect) << text;
  }
  EXPECT_TRUE(make_plan("set constraints all immediate", sql::at(Access::kSchema),
                        {.has_deferred_triggers = true})
                  .measures_effect);
}

TEST(ExecutionPlan, MeasuresOnlyWhereABudgetOrAWriteCallNeedsIt) {
  const ExecutionPlan read = make_plan("select f() from t", {});
  EXPECT_FALSE(read.measures_effect);
  EXPECT_EQ(read.gate, Gate::kNothingToUndo);
  EXPECT_FALSE(
      make_plan("truncate t", sql::at(Access::kSchema), {.is_disposable = true}).measures_effect);
  EXPECT_TRUE(make_plan("truncate t", {.access = Access::kSchema, .is_write_call = true},
                        {.is_disposable = true})
                  .counts_dropped_rows);
}

TEST(ExecutionPlan, CountsDroppedRowsOfDdlAndRoutines) {
  const Cases<bool> cases = {
      {"drop table t", true},
      {"alter table t drop a", true},
      {"alter table t alter a type int using null", true},
      {"alter table t alter column a set data type numeric(5, 2) using f(1, a), add b int", false},
      {"do 'begin end'", true},
      {"select * from app.f(1)", true},
      {"select f(a) from t", false},
      {"select pg_sleep(1), generate_series(1, 500)", false},
      {"create table t as select f()", false}};
  for (const auto& [text, expected] : cases)
    EXPECT_EQ(make_plan(text).counts_dropped_rows, expected) << text;
  EXPECT_FALSE(make_plan("do 'begin end'", {.mode = Mode::kObserve, .access = Access::kSchema})
                   .counts_dropped_rows);
}

TEST(ExecutionPlan, FindsTheTargetOfAWriteWithoutWhere) {
  const Cases<std::string_view> cases = {
      {"delete from only S.\"T\"\"\" returning a", R"("s"."T""")"},
      {"update t set a = (select b from u where c), d = e is distinct from f", R"("t")"},
      {"explain analyze delete from t", R"("t")"},
      {"explain delete from t", ""},
      {"delete from t where a", ""},
      {"delete from t using u", ""},
      {"update t set a = 1 from u", ""},
      {"with d as (delete from t) select", ""}};
  for (const auto& [text, table] : cases) {
    EXPECT_EQ(sql::read(text).unfiltered_write.value_or(sql::UnfilteredWrite()).table, table)
        << text;
  }
}

TEST(ScriptReader, GivesEachStatementWithItsPositionInCharacters) {
  const Policy policy;
  sql::ScriptReader reader("select '\u00e9\\';'; ; table t",
                           {.standard_conforming_strings = false});
  EXPECT_EQ(reader.read_next(policy)->text, "select '\u00e9\\';';");
  const auto second = reader.read_next(policy);
  EXPECT_EQ(second->text, " ; table t");
  EXPECT_EQ(second->position, 14);
  EXPECT_FALSE(reader.read_next(policy));
}

}  // namespace
}  // namespace pgtether
