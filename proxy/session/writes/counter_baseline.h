#pragma once

#include <cstdint>

#include "rules/writes/measurement.h"

namespace pgtether::session {

// What is known of a backend's tuple counters between statements. It belongs to the server
// connection, and so goes to the pool with it.
struct CounterBaseline {
  enum class Status : std::uint8_t {
    kCurrent,
    // No other table has a counter above zero, but the server may have reset these.
    kStale,
    // A statement failed or was not measured, so any table may have.
    kUnknown,
  };

  CounterMap counters;
  Status status = Status::kCurrent;
};

}  // namespace pgtether::session
