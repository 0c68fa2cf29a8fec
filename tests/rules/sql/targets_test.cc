#include "rules/sql/targets.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/rules/sql/support.h"

namespace pgtether::sql {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(AssignedColumns, AreTheTargetsOfTheSetClause) {
  EXPECT_THAT(read_assigned_columns("UPDATE t SET A = f(x, y), \"B\"[1] = 2 WHERE c IN (1, 2)", {}),
              ElementsAre("a", "B"));
  EXPECT_THAT(read_assigned_columns("update t set (a, b) = (1, 2), c = 3 returning d, e", {}),
              ElementsAre("a", "b", "c"));
  EXPECT_THAT(read_assigned_columns("update t set a = x is distinct from y, b = 1", {}),
              ElementsAre("a", "b"));
}

TEST(AssignedColumns, AreEmptyForOtherStatementsAndUnknownForms) {
  for (const char* text : {"with d as (delete from t) update t set a = 1", "execute p", "update t",
                           "update t set (a.x, b) = (1, 2)"}) {
    EXPECT_THAT(read_assigned_columns(text, {}), IsEmpty()) << text;
  }
}

TEST(OverwrittenColumns, AreThoseThatUsingDoesNotRead) {
  const auto read_columns = [](std::string_view text) {
    return read(text, at(Access::kSchema)).overwritten_columns;
  };
  EXPECT_THAT(read_columns("alter table t alter a type int using a::int, alter b type int using 0"),
              ElementsAre("b"));
  EXPECT_THAT(read_columns("alter table t alter date type date using null::date, add b int"),
              ElementsAre("date"));
  EXPECT_THAT(read_columns("alter table t alter date type date using cast(date as date)"),
              IsEmpty());
  EXPECT_THAT(read_columns("do $$ begin alter table t alter a type int using null; end $$"),
              ElementsAre("a"));
}

}  // namespace
}  // namespace pgtether::sql
