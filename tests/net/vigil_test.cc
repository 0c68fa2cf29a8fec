#include "proxy/net/vigil.h"

#include <gtest/gtest.h>

namespace pgtether::net {
namespace {

using namespace std::chrono_literals;

class VigilTest : public testing::Test {
 protected:
  void calls(int count, Instant::duration pause, Instant::duration time = 100us) {
    while (count-- > 0) {
      vigil.note_request(now += pause);
      vigil.note_reply(now += time);
    }
  }

  Vigil vigil;
  Instant now{1h};
};

TEST_F(VigilTest, AwaitsTheClientAfterAStreakAndForOneGap) {
  calls(16, 100us);
  EXPECT_FALSE(vigil.lasts(now));
  calls(1, 100us);
  EXPECT_TRUE(vigil.lasts(now + 499us));
  EXPECT_FALSE(vigil.lasts(now + 500us));
}

TEST_F(VigilTest, NeverAwaitsAClientThatPauses) {
  for (int call = 0; call < 100; ++call) {
    calls(1, 1ms);
    EXPECT_FALSE(vigil.lasts(now));
  }
}

TEST_F(VigilTest, NeedsANewStreakAfterOneLongGap) {
  calls(500, 100us);
  calls(1, 500us);
  calls(15, 100us);
  EXPECT_FALSE(vigil.lasts(now));
}

TEST_F(VigilTest, AwaitsAQuickServerForALimitedTime) {
  calls(1, 1min, 4ms);
  vigil.note_request(now += 1min);
  EXPECT_TRUE(vigil.lasts(now + 4999us));
  EXPECT_FALSE(vigil.lasts(now + 5ms));
}

TEST_F(VigilTest, DoesNotAwaitASlowOrDistantServer) {
  calls(100, 100us);
  calls(1, 100us, 5ms);
  vigil.note_request(now += 100us);
  EXPECT_FALSE(vigil.lasts(now));
}

}  // namespace
}  // namespace pgtether::net
