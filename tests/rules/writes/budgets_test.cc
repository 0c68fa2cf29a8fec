#include "rules/writes/budgets.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "rules/writes/database_scope.h"
#include "rules/writes/measurement.h"
#include "tests/rules/sql/support.h"

namespace pgtether {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

WriteCharge make_charge(const TableEffect& table) {
  WriteCharge charge{.max_dropped = table.dropped};
  charge.effect.tables["public.t"] = charge.charged.tables["public.t"] = table;
  return charge;
}

std::string_view find_exceeded_budget(const TableEffect& table) {
  const auto violation = check_write_limits(make_charge(table), get_write_limits({}), {});
  return violation ? violation->budget : "";
}

TEST(WriteLimits, FollowMaxRowsChangedUnlessSet) {
  const WriteLimits derived = get_write_limits({.max_rows_changed = Rows{7}});
  EXPECT_EQ(derived.inserted, Rows{700});
  EXPECT_EQ(derived.changed_per_hour, Rows{70});
  EXPECT_EQ(get_write_limits({.max_rows_changed = Rows{UINT64_MAX / 50}}).inserted, std::nullopt);
  EXPECT_EQ(get_write_limits({.max_rows_changed = std::nullopt}).inserted, std::nullopt);
  EXPECT_EQ(get_write_limits({.max_rows_inserted = Limit<Rows>(Rows{5})}).inserted, Rows{5});
  EXPECT_FALSE(get_write_limits({}, /*is_disposable=*/true).has_any());
}

TEST(WriteBudgets, ExactlyTheLimitPasses) {
  EXPECT_EQ(find_exceeded_budget({.inserted = {100'000}, .updated = {500}, .deleted = {500}}), "");
  EXPECT_EQ(find_exceeded_budget({.updated = {501}, .deleted = {500}}), "max_rows_changed");
  EXPECT_EQ(find_exceeded_budget({.inserted = {100'001}}), "max_rows_inserted");
  EXPECT_EQ(find_exceeded_budget({.deleted = {5000}, .dropped = {1}}), "max_rows_dropped");
}

TEST(WriteBudgets, UncountedDropExceedsAnyLimit) {
  WriteCharge charge;
  add_uncounted_drop(charge, {1, "public.t"}, "of a reason");
  const auto violation = check_write_limits(charge, {.dropped = Rows{UINT64_MAX}}, {});
  ASSERT_TRUE(violation);
  EXPECT_THAT(violation->message, HasSubstr("dropped rows (t not counted)"));
  EXPECT_THAT(violation->message, EndsWith("set max_rows_dropped to unlimited"));
  EXPECT_FALSE(check_write_limits(charge, {}, {}));
}

TEST(WriteBudgets, DetailHasTheKeyAndTheTables) {
  const auto violation = check_write_limits(make_charge({.deleted = {1001}}), get_write_limits({}),
                                            {.mode = Mode::kObserve});
  EXPECT_THAT(violation->message, HasSubstr("and would have been rolled back"));
  EXPECT_EQ(
      detail_json(*violation, "p", "1"),
      R"({"code":"rows_changed_limit","budget":"max_rows_changed","limit":1000,"observed":1001,)"
      R"("tables":{"public.t":{"deleted":1001}},"policy":"p","trace_id":"1"})");
}

TEST(WriteEffect, ListsOnlyTheLargestTables) {
  WriteEffect effect;
  for (std::uint64_t rows = 1; rows <= 102; ++rows)
    effect.tables["t" + std::to_string(rows)].deleted = {rows};
  EXPECT_THAT(to_json(effect), EndsWith(R"j("t3":{"deleted":3},"(others)":{"deleted":3}})j"));
  EXPECT_EQ(describe_tables(effect, [](const TableEffect& table) { return table.deleted; }),
            "t102 102, t101 101, t100 100, t99 99, t98 98, and 97 more");
}

TEST(DatabaseScope, CoversEveryNameOfAStatement) {
  const Policy policy{.access = Access::kSchema, .disposable_databases = {"tmp_*"}};
  const DatabaseScope scope{.default_database = "shop", .patterns = {"test_*"}};
  const sql::Cases<bool> cases = {{"create database test_a template template0", true},
                                  {"create database tmp_a with template = shop owner app", true},
                                  {"create database test_a template 'other'", false},
                                  {"create database test_a \"template\" E'sh\\157p'", false},
                                  {"drop database if exists \"Shop\"", false},
                                  {"alter database tmp_a rename to test_a", true},
                                  {"alter database test_a rename to tmp_a", false},
                                  {"do 'begin alter database shop rename to tmp_a; end'", false},
                                  {"grant all on database shop, other to app", false},
                                  {"grant all on database to app", true}};
  for (const auto& [text, is_allowed] : cases) {
    EXPECT_EQ(!check_database_names(sql::read(text, policy), scope, policy), is_allowed) << text;
  }
}

}  // namespace
}  // namespace pgtether
