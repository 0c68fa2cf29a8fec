#include "rules/slots.h"

#include <gtest/gtest.h>

#include <chrono>
#include <deque>
#include <vector>

namespace pgtether {
namespace {

using namespace std::chrono_literals;
using Outcome = Slots::Outcome;

constexpr bool kInTransaction = true;
constexpr bool kNewcomer = false;

// One slot, which session 0 holds.
class OneSlot : public testing::Test {
 protected:
  OneSlot() {
    slots_.set_capacity(1);
    request(0, kNewcomer);
  }

  Outcome request(std::size_t session, bool may_hold_locks, Duration at = {}) {
    while (tickets_.size() <= session) {
      tickets_.emplace_back([this, index = tickets_.size()] { woken_.push_back(index); });
    }
    return slots_.request(tickets_[session], may_hold_locks, Instant(at));
  }

  void release(std::size_t session) { slots_.release(tickets_[session]); }

  std::deque<Slots::Ticket> tickets_;
  std::vector<std::size_t> woken_;
  Slots slots_;
};

TEST_F(OneSlot, PassesToOpenTransactionsFirstAndOtherwiseInOrder) {
  request(1, kNewcomer);
  request(2, kInTransaction);
  request(3, kNewcomer);
  request(4, kInTransaction);

  release(0);
  EXPECT_EQ(request(0, kNewcomer), Outcome::kWaiting);
  for (int i = 0; i < 4; ++i) release(woken_.back());

  EXPECT_EQ(woken_, (std::vector<std::size_t>{2, 4, 1, 3, 0}));
}

TEST_F(OneSlot, EachStandstillLetsOneOpenTransactionRunOverTheLimit) {
  request(1, kNewcomer);
  request(2, kInTransaction);
  request(3, kInTransaction);

  EXPECT_EQ(request(2, kInTransaction, 999ms), Outcome::kWaiting);
  EXPECT_EQ(request(2, kInTransaction, 1s), Outcome::kHolding);
  EXPECT_EQ(request(3, kInTransaction, 1s), Outcome::kWaiting);
  EXPECT_EQ(request(3, kInTransaction, 2s), Outcome::kHolding);
  EXPECT_EQ(request(1, kNewcomer, 1h), Outcome::kWaiting);

  release(2);
  release(3);
  EXPECT_TRUE(woken_.empty());
}

TEST_F(OneSlot, FullQueueStillHasRoomForAnOpenTransaction) {
  for (std::size_t session = 1; session <= Slots::kLongestQueue; ++session) {
    ASSERT_EQ(request(session, kNewcomer), Outcome::kWaiting);
  }

  EXPECT_EQ(request(Slots::kLongestQueue + 1, kNewcomer), Outcome::kQueueFull);
  EXPECT_EQ(request(Slots::kLongestQueue + 1, kInTransaction), Outcome::kWaiting);
}

}  // namespace
}  // namespace pgtether
