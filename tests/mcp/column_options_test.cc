#include "proxy/mcp/sandboxes/column_options.h"

#include <absl/strings/ascii.h>
#include <gtest/gtest.h>

#include <string>

namespace pgtether::mcp::sandboxes {
namespace {

std::string remove_options(std::string dump, std::size_t max_count = SIZE_MAX) {
  remove_internal_column_options(dump, max_count);
  absl::RemoveExtraAsciiWhitespace(&dump);
  return dump;
}

TEST(ColumnOptions, InternalOptionIsRemovedAtAnyPositionInTheList) {
  EXPECT_EQ(remove_options("a SET (pg_attver=1);\n"), "a RESET (none );");
  EXPECT_EQ(remove_options("a SET (pg_attver=26625856, n_distinct=5);\n"),
            "a SET ( n_distinct=5);");
  EXPECT_EQ(remove_options("a SET (n_distinct=5, pg_attver=7);\n"), "a SET (n_distinct=5 );");
  EXPECT_EQ(remove_options("a SET (n_distinct=5, pg_attver=7, n_distinct_inherited=2);\n"),
            "a SET (n_distinct=5, n_distinct_inherited=2);");
}

TEST(ColumnOptions, OtherTextIsUnchanged) {
  for (const char* text : {"COMMENT ON TABLE t IS 'pg_attver=1';", "CHECK (pg_attver=1);",
                           "a SET (n_distinct=5);", "pg_attver="}) {
    EXPECT_EQ(remove_options(text), text);
  }
}

TEST(ColumnOptions, OccurrencesPastMaxCountAreUnchanged) {
  EXPECT_EQ(remove_options("a SET (pg_attver=1);\nb SET (pg_attver=2);\n", 1),
            "a RESET (none );\nb SET (pg_attver=2);");
}

}  // namespace
}  // namespace pgtether::mcp::sandboxes
