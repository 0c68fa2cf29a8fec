#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "proxy/session/writes/effect_probe.h"
#include "proxy/session/writes/write_account.h"

namespace pgtether::session {

// The part of a session's state that the write budgets need. A read-only session has none.
class WriteState {
 public:
  // The server raises `sqlstate` because of a restriction that the proxy has imposed.
  struct ErrorSubstitution {
    std::string_view sqlstate;
    Violation (*make_violation)() = nullptr;
  };

  explicit WriteState(SessionState& state);

  // The tag of a write. Where no measurement follows, it is charged at once.
  void on_command_tag(std::string_view tag, bool is_measured);
  // Its measurement is to be charged as it arrives, since nothing waits for it.
  void note_pipelined_statement() { ++pipelined_count_; }
  void on_server_error();
  void end_transaction(TransactionOutcome outcome);

  // Derives the effect from the latest measurement and tag. Call it once for each measurement.
  StatementEffect take_effect(const sql::Statement& statement_info);
  // The same where the statement cannot be undone to count the rows that it dropped.
  WriteCharge take_charge_without_counts();
  // Refuses the statement if the server does not count rows.
  [[nodiscard]] std::optional<Violation> check_tracking() const;

  [[nodiscard]] bool has_work_at_commit() const {
    return probe.may_have_deferred_triggers() || probe.has_holdable_cursor();
  }

  // TRUNCATE empties a file that its own subtransaction created without replacing it, which the
  // effect query cannot see. So after a rewrite, each statement needs a subtransaction of its own.
  [[nodiscard]] bool has_rewritten_table() const { return has_rewritten_table_; }

  // Past 64 subtransactions that have written, every snapshot on the server gets slower.
  [[nodiscard]] bool can_add_subtransaction() const { return subtransaction_count_ < 32; }
  void note_subtransaction_write() { ++subtransaction_count_; }

  EffectProbe probe;
  WriteAccount account;
  ErrorSubstitution error_substitution;
  // before_commit has passed, so the transaction may commit at any moment.
  bool is_committing = false;

 private:
  void on_measurement();

  SessionState& state_;
  TableEffect tag_;
  std::uint32_t pipelined_count_ = 0;
  std::uint32_t subtransaction_count_ = 0;
  bool has_rewritten_table_ = false;
};

// Charges the drops of `effect` as uncounted, for `reason`.
WriteCharge make_uncounted_charge(StatementEffect effect, std::string_view reason);

inline constexpr std::string_view kDroppedInsideStatement =
    "a trigger or a function removed them in the course of the statement";

}  // namespace pgtether::session
