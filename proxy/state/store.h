#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "rules/quota_counter.h"

namespace pgtether {

// A window is kept this long past its end, for the sake of processes whose clocks lag.
inline constexpr Duration kWindowGrace = std::chrono::minutes(1);

// Adds to one window of one counter, and asks for its total.
struct CounterUpdate {
  // "principal:NAME" or "tenant:NAME".
  std::string_view owner;
  Duration per{};
  WallTime window_end;
  Batch batch;

  Amounts total;  // the answer
};

// Renews this replica's lease on a principal's slots.
struct LeaseUpdate {
  std::string_view principal;
  std::uint64_t limit = 0;
  // As many as this replica may be using until it has the answer. No other replica can get these.
  std::uint64_t holding = 0;
  std::uint64_t wanted = 0;

  std::uint64_t granted = 0;  // the answer
};

// All that goes to the store, and comes back, in one round trip.
struct Exchange {
  WallTime now;
  std::vector<CounterUpdate> counters;
  // Only for a store that spans replicas.
  std::vector<LeaseUpdate> leases;
  std::vector<std::string> cancels;

  [[nodiscard]] bool empty() const { return counters.empty() && leases.empty() && cancels.empty(); }
};

// Where state outlives the process. A store opens itself on the first exchange, and again after a
// failure. One thread uses it, and its errors hold neither a password nor its location.
class Store {
 public:
  virtual ~Store() = default;

  // Its location, for the operator.
  [[nodiscard]] virtual std::string name() const = 0;

  // Whether it carries leases and cancels as well as counters.
  [[nodiscard]] virtual bool spans_replicas() const { return false; }

  // Fills in the answers. A batch that is sent again after a failure counts once. An empty exchange
  // tests the store.
  virtual absl::Status exchange(Exchange& exchange) = 0;

  // Becomes readable when receive_cancels() has something to tell. Negative if there is none.
  [[nodiscard]] virtual int cancel_descriptor() const { return -1; }

  // What other replicas have sent. After an error, no more arrive until the next exchange.
  virtual absl::StatusOr<std::vector<std::string>> receive_cancels() {
    return std::vector<std::string>();
  }
};

}  // namespace pgtether
