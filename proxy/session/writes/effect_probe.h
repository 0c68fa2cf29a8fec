#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "proxy/session/session_state.h"
#include "proxy/session/task.h"
#include "proxy/session/writes/effect_query.h"

namespace pgtether::session {

// Sends the effect query around a statement, and keeps the baseline that its counters are compared
// with. Nothing here waits, so the query shares the statement's round trip.
class EffectProbe {
 public:
  // `on_measurement` is called as each measurement arrives, before any later reply is read.
  EffectProbe(SessionState& state, std::function<void()> on_measurement);
  EffectProbe(const EffectProbe&) = delete;
  EffectProbe& operator=(const EffectProbe&) = delete;

  // These two go ahead of the statement. The first sends nothing if the baseline is current.
  void send_baseline_query();
  void send_bind(const Execution& execution);
  // This goes behind it.
  void send_execute();

  // Of the latest measurement.
  [[nodiscard]] const std::vector<MeasuredTable>& get_tables() const { return latest_.tables; }
  [[nodiscard]] bool tracks_counts() const { return latest_.tracks_counts; }
  [[nodiscard]] bool has_holdable_cursor() const { return latest_.has_holdable_cursor; }
  [[nodiscard]] bool may_have_deferred_triggers() const {
    return latest_.may_have_deferred_triggers;
  }

  // Ahead of a statement that is not measured.
  void note_unmeasured_statement(const Execution& execution);
  void note_statement_closed(std::string_view name);
  // Any error from the server, after which it skips the rest of the batch.
  void on_server_error();
  void on_transaction_end();
  // ReadyForQuery outside a block, just before which the server flushes its counters.
  void on_idle();

 private:
  void close_statements();
  void accept_measurement();

  SessionState& state_;
  std::function<void()> on_measurement_;
  InternalResult baseline_result_;
  InternalResult effect_result_;
  Measurement latest_;

  // Planning the query costs several times as much as running it, so it stays prepared. One entry
  // for each value of `only_if_written`.
  std::array<bool, 2> is_prepared_{};
  bool may_have_statements_ = false;
  // Bound, and not answered yet.
  std::uint32_t pending_count_ = 0;
  bool is_flush_requested_ = false;
  // TRUNCATE makes the counters depend on the savepoints that are released or rolled back.
  bool has_reset_counters_ = false;
};

// After a statement failed, PostgreSQL 15 and later can reset the counters between transactions.
// That spares the next statement a baseline query over all tables.
bool needs_counter_flush(const SessionState& state);
Task flush_counters(SessionState& state);

}  // namespace pgtether::session
