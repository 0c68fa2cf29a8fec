#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "proxy/session/session_state.h"
#include "rules/writes/transaction_effects.h"

namespace pgtether::session {

// Which statement's budget an effect counts against.
enum class ChargeScope : std::uint8_t { kNewStatement, kPreviousStatement };

// Charges effects to the write budgets, and follows them until they are committed or rolled back.
class WriteAccount {
 public:
  explicit WriteAccount(SessionState& state);
  WriteAccount(const WriteAccount&) = delete;
  WriteAccount& operator=(const WriteAccount&) = delete;
  ~WriteAccount();

  // The budgets of a single statement only. It changes nothing.
  [[nodiscard]] std::optional<Violation> check_limits(const WriteCharge& charge,
                                                      ChargeScope scope) const;
  // Whether add_charge() would return a violation for a new statement.
  [[nodiscard]] bool exceeds_any_budget(const WriteCharge& charge) const;
  // Checks all budgets. Unless the violation is enforced, the effect joins the transaction's.
  std::optional<Violation> add_charge(const WriteCharge& charge, ChargeScope scope);

  // After a statement has completed. It ignores all but the savepoint commands.
  void follow_savepoint(const sql::Statement& statement_info);
  void end_transaction(TransactionOutcome outcome);

  // Whether the principal created the table or column, in this transaction or in the last hour.
  [[nodiscard]] bool is_own(ObjectId id) const;
  // Under Policy::is_write_call, what has been charged since the last call.
  WriteEffect take_recent_effect() { return std::exchange(recent_effect_, {}); }

 private:
  [[nodiscard]] WriteLimits get_limits() const;
  // `charge` together with what counts against the same budget.
  [[nodiscard]] WriteCharge accumulate(const WriteCharge& charge, ChargeScope scope) const;
  void report_outcome(TransactionEffects::Level level, TransactionOutcome outcome);

  SessionState& state_;
  std::shared_ptr<WriteHistory> history_;
  // Names the session's database in `history_`.
  std::string history_scope_;
  TransactionEffects transaction_;
  WriteCharge statement_;
  WriteEffect recent_effect_;
};

}  // namespace pgtether::session
