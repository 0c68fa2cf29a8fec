// PGTETHER_TEST_SEEDS=0-100000 runs more seeds, and PGTETHER_TEST_SEEDS=17 tells the story of one.

#include <absl/strings/str_split.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "tests/session/simulation/world.h"

namespace pgtether::simulation {
namespace {

std::optional<std::string> broken_promise(std::uint64_t seed, Census& census, std::string* story) {
  try {
    simulate(seed, census, story);
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

TEST(Simulation, KeepsThePromises) {
  const char* chosen = std::getenv("PGTETHER_TEST_SEEDS");
  const std::pair<std::string, std::string> range =
      absl::StrSplit(chosen != nullptr ? chosen : "0-1000", '-');
  const bool tells_story = range.second.empty();
  const std::uint64_t first = std::stoull(range.first);
  const std::uint64_t end = tells_story ? first + 1 : std::stoull(range.second);

  Census census;
  std::string story;
  for (std::uint64_t seed = first; seed < end; ++seed) {
    const auto broken = broken_promise(seed, census, tells_story ? &story : nullptr);
    EXPECT_FALSE(broken) << "PGTETHER_TEST_SEEDS=" << seed << " breaks this: " << *broken;
  }
  fmt::print("{}{}\n", story, census);

  if (chosen != nullptr) return;
  for (const char* event :
       {"commits", "reused", "54000", "57014", "23505", "25P03", "25P04", "08007",
        "max_rows_changed", "max_rows_inserted", "max_rows_changed_per_hour", "max_rows_dropped"}) {
    EXPECT_GT(census[event], 0U) << "no run got as far as " << event;
  }
}

TEST(Simulation, RepeatsItself) {
  Census census;
  std::string once;
  std::string again;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    simulate(seed, census, &once);
    simulate(seed, census, &again);
  }
  EXPECT_TRUE(!once.empty() && once == again);
}

}  // namespace
}  // namespace pgtether::simulation
