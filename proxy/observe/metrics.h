#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "proxy/session/report.h"

namespace pgtether::observe {

struct AuditHealth;

// The label that all principals share which the configuration does not name. Clients choose those
// names, so they have no bound.
inline constexpr std::string_view kUnlisted = "(unlisted)";

// What one principal has done.
struct Counts {
  static constexpr auto kBucketSeconds =
      std::to_array<double>({0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 30, 120});

  void add(const session::StatementReport& report);
  void add(const Counts& other);
  void add_committed(const WriteEffect& effect);

  std::array<std::uint64_t, session::kOutcomeNames.size()> statements{};
  std::array<std::uint64_t, kBucketSeconds.size() + 1> durations{};
  Instant::duration time{};
  std::uint64_t rows = 0;
  std::uint64_t bytes = 0;
  std::uint64_t rows_changed = 0;
  std::uint64_t rows_dropped = 0;
  // What was committed. Tables past the first 200 are summed under "(others)".
  WriteEffect by_table;
  std::uint64_t logins = 0;
  std::uint64_t refused_logins = 0;
  std::uint64_t tool_calls = 0;
  // By code, and whether it was enforced.
  std::map<std::pair<Code, bool>, std::uint64_t> trips;

  // These are filled in only in a survey.
  std::uint64_t sessions = 0;
  std::uint64_t running = 0;
  std::uint64_t queued = 0;
  std::uint64_t paused = 0;
};

// Statements and trips in each step of the last few minutes.
class History {
 public:
  static constexpr std::chrono::seconds kStep{2};
  static constexpr std::int64_t kSteps = 90;

  struct Step {
    std::int64_t number = 0;
    std::uint64_t statements = 0;
    std::uint64_t trips = 0;
  };

  Step& at(Instant time) { return at(time.time_since_epoch() / kStep); }
  void add(const History& other);

 private:
  Step& at(std::int64_t number);
  Step& place_of(std::int64_t number);

  std::array<Step, kSteps> steps_;
};

// Each worker has its own, so counting takes no lock. A survey adds them up.
struct Metrics {
  void add(const Metrics& other);

  std::map<std::string, Counts> by_principal;
  History history;
};

// Prometheus's text format. `audit` is null without an audit file.
std::string exposition(const Metrics& metrics, const AuditHealth* audit);

}  // namespace pgtether::observe
