#pragma once

#include <cstdint>

#include "proxy/session/request.h"
#include "rules/writes/measurement.h"
#include "tests/session/simulation/command.h"
#include "tests/session/simulation/transaction.h"

namespace pgtether::simulation {

// The server's tuple counters and catalogs, as the session's own queries see them. All writes go to
// one table, and all drops to another. Like the server's, the counters keep rows that were rolled
// back, and those of earlier transactions until a flush.
class Statistics {
 public:
  void add_rows(std::uint64_t inserted, std::uint64_t updated);
  void add_drop(const Command& command);
  // Before a ReadyForQuery outside a block.
  void on_idle();

  // What a portal that is bound now remembers of the catalogs.
  [[nodiscard]] std::uint64_t get_catalog_version() const { return drop_count_; }
  session::InternalRows run_query(const Portal& portal, const Transaction& transaction);

 private:
  session::InternalRows measure_effect(const Portal& portal, const Transaction& transaction);

  TupleCounters counters_;
  std::uint64_t drop_count_ = 0;
  std::uint64_t last_dropped_rows_ = 0;
  unsigned idle_count_ = 0;
  bool is_flush_forced_ = false;
};

}  // namespace pgtether::simulation
