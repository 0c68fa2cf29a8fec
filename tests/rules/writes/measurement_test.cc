#include "rules/writes/measurement.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace pgtether {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Change = MeasuredTable::Change;
using Kind = MeasuredTable::Kind;

constexpr std::uint32_t kOwnOid = 9;

class MeasurementTest : public testing::Test {
 protected:
  StatementEffect derive(const std::vector<MeasuredTable>& tables, const TableEffect& tag = {}) {
    const auto is_own = [](ObjectId id) { return id.oid == kOwnOid || id.column == 7; };
    return derive_effect(tables, tag, statement, is_own, baseline);
  }

  sql::Statement statement;
  CounterMap baseline;
};

TEST_F(MeasurementTest, EachStatementCountsFromThePreviousOne) {
  baseline[1] = {.updated = 50};
  EXPECT_EQ(to_json(derive({{.oid = 1, .name = "t", .counters = {2, 53, 0}}}).charge.effect),
            R"({"t":{"inserted":2,"updated":3}})");
  EXPECT_THAT(derive({{.oid = 1, .name = "t", .counters = {2, 53, 0}}}).charge.effect.tables,
              IsEmpty());
}

TEST_F(MeasurementTest, CountersThatWereResetCountFromZero) {
  baseline[1] = {.inserted = 50, .deleted = 1};
  EXPECT_EQ(to_json(derive({{.oid = 1, .name = "t", .counters = {4, 0, 9}}}).charge.effect),
            R"({"t":{"inserted":4,"deleted":9}})");
}

TEST_F(MeasurementTest, TemporaryAndOwnTablesAreChargedInPart) {
  const WriteCharge charge =
      derive({{.oid = 1, .name = "other", .counters = {.deleted = 1}},
              {.oid = 2, .name = "temp", .kind = Kind::kTemporary, .counters = {10, 20, 30}},
              {.oid = kOwnOid, .name = "own", .counters = {.deleted = 100}}})
          .charge;
  EXPECT_EQ(charge.effect.get_total().get_rows_changed(), Rows{161});
  EXPECT_EQ(to_json(charge.charged),
            R"({"own":{"deleted":100},"temp":{"inserted":10},"other":{"deleted":1}})");
  EXPECT_EQ(charge.hourly, Rows{1});
}

TEST_F(MeasurementTest, TagIsTheMinimum) {
  EXPECT_EQ(to_json(derive({{.oid = 1, .name = "f", .kind = Kind::kForeign}}, {.deleted = {5}})
                        .charge.charged),
            R"({"f":{"deleted":5}})");
  EXPECT_EQ(to_json(derive({}, read_command_tag("MERGE 3", Rows{3})).charge.charged),
            R"j({"(unknown)":{"updated":3}})j");
  // A trigger has turned the DELETE into an UPDATE.
  EXPECT_EQ(to_json(derive({{.oid = 2, .name = "t", .counters = {.updated = 5}}}, {.deleted = {5}})
                        .charge.charged),
            R"({"t":{"updated":5}})");
}

TEST_F(MeasurementTest, OnlyDropsOfOthersPermanentDataAreToBeCounted) {
  const StatementEffect effect = derive({
      {.oid = 1, .name = "gone", .change = Change::kDropped, .dropped_columns = {1, 2}},
      {.oid = 2, .name = "narrowed", .dropped_columns = {3, 7}},
      {.oid = 3, .name = "refilled", .change = Change::kReplaced, .counters = {.inserted = 4}},
      {.oid = 4, .name = "temp", .kind = Kind::kTemporary, .change = Change::kDropped},
      {.oid = 5,
       .name = "view",
       .kind = Kind::kMaterializedView,
       .change = Change::kReplaced,
       .counters = {.inserted = 4}},
      {.oid = kOwnOid, .name = "own", .change = Change::kDropped},
  });
  EXPECT_THAT(effect.drops, ElementsAre(Drop{1, "gone"}, Drop{2, "narrowed", 3}));
  ASSERT_EQ(effect.replaced_tables.size(), 1);
  EXPECT_EQ(effect.replaced_tables[0].inserted_rows, Rows{4});
  EXPECT_EQ(to_json(effect.charge.charged), R"({"refilled":{"inserted":4}})");
}

TEST_F(MeasurementTest, AlterRewritesAndCreates) {
  statement.is_alter = true;
  const StatementEffect effect =
      derive({{.oid = 1, .name = "t", .change = Change::kReplaced, .added_columns = {4}},
              {.oid = 2, .name = "new", .change = Change::kCreated}});
  EXPECT_THAT(effect.replaced_tables, IsEmpty());
  EXPECT_THAT(effect.charge.created, ElementsAre(ObjectId{1, 4}, ObjectId{2}));
}

}  // namespace
}  // namespace pgtether
