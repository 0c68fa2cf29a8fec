#include "rules/quota.h"

#include <gtest/gtest.h>

#include <chrono>

namespace pgtether {
namespace {

using namespace std::chrono_literals;

constexpr WallTime kMidnight{std::chrono::days(20'000)};

TEST(QuotaSet, StartsAfreshOnTheWindowsBoundary) {
  QuotaCounter counter(1min);
  QuotaSet quotas;
  quotas.add({.per = 1min, .statements = 1}, counter);
  quotas.advance(kMidnight + 10s);
  quotas.count_statement();

  EXPECT_EQ(quotas.refusal({})->retry_after_s, 50U);
  quotas.advance(kMidnight + 1min - 1ms);
  EXPECT_EQ(quotas.refusal({})->retry_after_s, 1U);
  quotas.advance(kMidnight + 1min);
  EXPECT_FALSE(quotas.refusal({}));
}

TEST(QuotaSet, NamesTheSpentQuotaThatEndsLast) {
  QuotaCounter minute(1min);
  QuotaCounter hour(1h);
  QuotaSet quotas;
  quotas.add({.per = 1min, .rows = Rows{5}}, minute);
  quotas.add({.per = 1h, .rows = Rows{8}}, hour);
  quotas.advance(kMidnight);
  quotas.charge({.rows = Rows{5}});
  EXPECT_EQ(quotas.refusal({})->retry_after_s, 60U);

  quotas.advance(kMidnight + 1min);
  EXPECT_EQ(quotas.allowance().rows, Rows{3});
  quotas.charge({.rows = Rows{5}});
  EXPECT_EQ(quotas.allowance().rows, Rows{0});
  EXPECT_EQ(quotas.refusal({})->retry_after_s, 59U * 60);
}

TEST(QuotaSet, ChargesASharedCounterOnce) {
  QuotaCounter counter(1min);
  QuotaSet quotas;
  quotas.add({.per = 1min, .rows = Rows{10}}, counter);
  quotas.add({.per = 1min, .statements = 10}, counter);
  quotas.advance(kMidnight);

  quotas.charge({.rows = Rows{4}});

  EXPECT_EQ(quotas.allowance().rows, Rows{6});
}

TEST(QuotaCounter, FollowsAClockThatIsSetBackOnlyIfItIsFarOff) {
  QuotaCounter counter(1min);
  counter.advance(kMidnight);
  counter.add({.statements = 1});

  counter.advance(kMidnight - 30s);
  EXPECT_EQ(counter.used().statements, 1U);
  counter.advance(kMidnight - 24h);
  EXPECT_EQ(counter.window_end(), kMidnight - 24h + 1min);
}

TEST(QuotaCounter, RepeatsABatchUntilItIsConfirmed) {
  QuotaCounter counter(1min);
  counter.advance(kMidnight);
  counter.add({.rows = 3});
  counter.seal(1);
  counter.add({.rows = 4});

  EXPECT_EQ(counter.seal(2).number, 1U);
  EXPECT_EQ(counter.seal(2).amounts.rows, 3U);
  counter.confirm(counter.window_end(), {.rows = 103});
  EXPECT_EQ(counter.used().rows, 107U);
  EXPECT_EQ(counter.seal(3).amounts.rows, 4U);
}

TEST(QuotaCounter, IgnoresAnAnswerForAWindowThatHasEnded) {
  QuotaCounter counter(1min);
  counter.advance(kMidnight);

  counter.confirm(kMidnight, {.rows = 100});

  EXPECT_TRUE(counter.used().empty());
}

}  // namespace
}  // namespace pgtether
