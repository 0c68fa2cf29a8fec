#include "proxy/net/wait.h"

#include <absl/cleanup/cleanup.h>
#include <gtest/gtest.h>

#include <string>

namespace pgtether::net {
namespace {

class UnlessTest : public testing::Test {
 protected:
  Async<int> work() {
    const absl::Cleanup leave = [this] { story += "left "; };
    co_await done;
    co_return 7;
  }

  Task wait() {
    const std::optional<int> result = co_await unless(interruption, work());
    story += result ? std::to_string(*result) : "nothing";
  }

  Wakeup done;
  Wakeup interruption;
  std::string story;
};

TEST_F(UnlessTest, GivesTheResultAndIgnoresALateInterruption) {
  const Task task = wait();
  EXPECT_EQ(story, "");
  done.callback()();
  interruption.callback()();
  EXPECT_EQ(story, "left 7");
}

TEST_F(UnlessTest, AbandonsTheWorkBeforeItReturns) {
  const Task task = wait();
  interruption.callback()();
  EXPECT_EQ(story, "left nothing");
}

TEST_F(UnlessTest, PrefersAResultThatIsThereAlready) {
  done.callback()();
  interruption.callback()();
  const Task task = wait();
  EXPECT_EQ(story, "left 7");
}

}  // namespace
}  // namespace pgtether::net
