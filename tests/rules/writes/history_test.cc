#include "rules/writes/history.h"

#include <gtest/gtest.h>

#include "rules/writes/transaction_effects.h"

namespace pgtether {
namespace {

using namespace std::chrono_literals;

constexpr Instant kStart;
constexpr Rows kHourlyLimit{100};

TEST(WriteHistory, CountsOpenAndCommittedRowsForAnHour) {
  WriteHistory history;
  ASSERT_FALSE(history.reserve(Rows{60}, kHourlyLimit, kStart));
  EXPECT_EQ(history.reserve(Rows{41}, kHourlyLimit, kStart)->retry_after, std::nullopt);
  history.commit(Rows{60}, kStart);
  ASSERT_FALSE(history.reserve(Rows{40}, kHourlyLimit, kStart + 10min));
  history.commit(Rows{30}, kStart + 10min);
  history.release(Rows{10});

  const auto excess = history.reserve(Rows{80}, kHourlyLimit, kStart + 20min);
  EXPECT_EQ(excess->total, Rows{170});
  EXPECT_EQ(excess->retry_after, 50min);
  EXPECT_TRUE(history.reserve(Rows{70}, kHourlyLimit, kStart + 1h - 1s));
  EXPECT_FALSE(history.reserve(Rows{70}, kHourlyLimit, kStart + 1h));
}

TEST(WriteHistory, OwnershipEndsAfterAnHourAndStaysInItsScope) {
  WriteHistory history;
  history.add_created_object("a", {1}, kStart);
  EXPECT_EQ(history.get_ownership_expiry("a", {1}, kStart + 59min), kStart + 1h);
  EXPECT_FALSE(history.get_ownership_expiry("b", {1}, kStart + 59min));
  EXPECT_FALSE(history.get_ownership_expiry("a", {1, 2}, kStart + 59min));
  EXPECT_FALSE(history.get_ownership_expiry("a", {1}, kStart + 1h));
  EXPECT_TRUE(history.is_empty(kStart + 1h));
}

TEST(WriteHistory, ForgetsTheOldestObjectsPastItsLimit) {
  WriteHistory history;
  for (std::uint32_t oid = 0; oid <= WriteHistory::kMaxCreatedObjects; ++oid) {
    history.add_created_object("a", {oid}, kStart);
  }
  EXPECT_FALSE(history.get_ownership_expiry("a", {0}, kStart));
  EXPECT_TRUE(history.get_ownership_expiry("a", {1}, kStart));
}

TEST(WriteHistories, KeepAPrincipalsRowsBetweenItsSessions) {
  WriteHistories histories;
  ASSERT_FALSE(histories.get_history("a", kStart)->reserve(kHourlyLimit, kHourlyLimit, kStart));
  histories.get_history("a", kStart)->commit(kHourlyLimit, kStart);
  EXPECT_FALSE(histories.get_history("b", kStart)->reserve(Rows{1}, kHourlyLimit, kStart));
  EXPECT_TRUE(histories.get_history("a", kStart)->reserve(Rows{1}, kHourlyLimit, kStart));
}

TEST(TransactionEffects, FollowSavepointsOfTheSameName) {
  TransactionEffects effects;
  effects.add({}, Rows{1}, {{1}});
  effects.push_savepoint("a", 5);
  effects.add({}, Rows{10}, {{2}});
  effects.push_savepoint("a", 6);
  effects.add({}, Rows{100}, {});
  effects.release_savepoint("a");
  EXPECT_EQ(effects.roll_back_to_savepoint("unknown").hourly, Rows{0});

  const TransactionEffects::Level undone = effects.roll_back_to_savepoint("a");
  EXPECT_EQ(std::pair(undone.hourly, undone.statement_number), std::pair(Rows{110}, 5U));
  EXPECT_FALSE(effects.has_created({2}));
  EXPECT_TRUE(effects.has_created({1}));
  EXPECT_EQ(effects.take_all().hourly, Rows{1});
  EXPECT_TRUE(effects.is_empty());
}

TEST(TransactionEffects, KeepTheRowsOfSavepointsThatTheyForget) {
  TransactionEffects effects;
  for (int index = 0; index < 30'000; ++index) {
    effects.push_savepoint(std::to_string(index), 1);
    effects.add({}, Rows{1}, {});
  }
  EXPECT_EQ(effects.roll_back_to_savepoint("0").hourly, Rows{0});
  EXPECT_EQ(effects.roll_back_to_savepoint("29990").hourly, Rows{10});
  EXPECT_EQ(effects.take_all().hourly, Rows{29'990});
}

}  // namespace
}  // namespace pgtether
