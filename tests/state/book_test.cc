#include "proxy/state/book.h"

#include <gtest/gtest.h>

#include <chrono>
#include <memory>

#include "proxy/state/book_account.h"
#include "proxy/state/pace.h"

namespace pgtether {
namespace {

using namespace std::chrono_literals;
using Verdict = Admission::Verdict;

// One replica's book. The test plays the store and the clock.
class Replica : public testing::Test {
 protected:
  std::unique_ptr<SessionAccount> connect(Policy policy) {
    Holder holder{"agent", "", std::make_shared<Policy>(std::move(policy))};
    return std::get<0>(open_account(book_, std::move(holder), [] {}));
  }

  // Gives what the store was asked.
  Exchange round(std::uint64_t slots, std::uint64_t statements_used = 0) {
    Exchange exchange = book_.begin_round(Book::Round::kFull, now_);
    for (LeaseUpdate& lease : exchange.leases) lease.granted = std::min(slots, lease.wanted);
    for (CounterUpdate& counter : exchange.counters) counter.total.statements = statements_used;
    book_.end_round(exchange, absl::OkStatus(), now_);
    return exchange;
  }

  Verdict admit(Account& account) { return account.admit({}, now_).verdict; }

  Instant now_{1h};
  Book book_{{.among_replicas = true, .wall_clock = [] { return WallTime(1h); }, .hurry = [] {}}};
};

TEST_F(Replica, StopsUsingALeaseThatItCannotRenew) {
  const auto account = connect({});
  EXPECT_EQ(admit(*account), Verdict::kQueued);
  round(1);
  EXPECT_EQ(admit(*account), Verdict::kGranted);
  account->release();

  now_ += pace::kTrust - 1ms;
  EXPECT_EQ(admit(*account), Verdict::kGranted);
  account->release();
  now_ += 1ms;
  EXPECT_EQ(admit(*account), Verdict::kQueued);
  now_ += pace::kTrust;
  EXPECT_EQ(admit(*account), Verdict::kRefused);
}

TEST_F(Replica, ReportsASlotThatWasTakenBackAsHeldUntilItsStatementEnds) {
  const auto account = connect({});
  admit(*account);
  round(1);
  ASSERT_EQ(admit(*account), Verdict::kGranted);

  round(0);

  EXPECT_EQ(round(0).leases.at(0).holding, 1U);
  account->release();
  EXPECT_EQ(round(0).leases.at(0).holding, 0U);
}

TEST_F(Replica, WithdrawsAWishThatWasNeverGranted) {
  const auto account = connect({});
  admit(*account);
  round(0);
  account->release();

  std::uint64_t wanted = 1;
  for (int i = 0; i < 4; ++i) {
    for (const LeaseUpdate& lease : round(0).leases) wanted = lease.wanted;
  }

  EXPECT_EQ(wanted, 0U);
  EXPECT_TRUE(round(0).empty());
}

TEST_F(Replica, AsksAgainBeforeItActsOnACountThatHasGoneCold) {
  const auto account = connect({.max_concurrent = {}, .quotas = {{.per = 1h, .statements = 5}}});
  EXPECT_EQ(admit(*account), Verdict::kQueued);
  round(0);
  EXPECT_EQ(admit(*account), Verdict::kGranted);
  account->release();
  round(0, 1);

  now_ += pace::kWarm;
  EXPECT_TRUE(round(0).empty());

  EXPECT_EQ(admit(*account), Verdict::kQueued);
  round(0, 5);
  EXPECT_EQ(admit(*account), Verdict::kRefused);
}

TEST_F(Replica, ShowsTheStoresCountOfAPrincipalThatIsNotConnected) {
  const Policy policy{.quotas = {{.per = 1h, .statements = 5}}};
  const Holder holder{"agent", "", std::make_shared<Policy>(policy)};
  read_quotas(book_, holder);
  round(0, 3);

  now_ += 1min;
  round(0);

  EXPECT_EQ(read_quotas(book_, holder).at(0).used.statements, 3U);
}

TEST_F(Replica, ForgetsAPrincipalThatHasGone) {
  auto account = connect({.quotas = {{.per = 1h, .statements = 5}}});
  admit(*account);
  round(1);
  ASSERT_EQ(admit(*account), Verdict::kGranted);

  account.reset();
  for (int i = 0; i < 4; ++i) {
    round(1);
    now_ += pace::kWarm;
  }

  EXPECT_EQ(book_.entries(), 0U);
}

}  // namespace
}  // namespace pgtether
