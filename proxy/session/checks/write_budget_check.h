#pragma once

#include "proxy/session/statement_check.h"

namespace pgtether::session {

// Measures what a statement, and then its commit, did to each table, and applies the write budgets.
class WriteBudgetCheck : public StatementCheck {
 public:
  // A read in a read-only session never gets further than this.
  [[nodiscard]] bool applies_to(const SessionState& state,
                                const StatementRun& /*run*/) const override {
    return state.policy().access > Access::kReadOnly || !state.policy().enforced() || state.writes;
  }
  AsyncStep before_execute(SessionState& state, StatementRun& run) const override;
  void on_sent(SessionState& state, const StatementRun& run) const override;
  AsyncStep after_execute(SessionState& state, StatementRun& run) const override;
  AsyncStep before_commit(SessionState& state, CommitCause cause) const override;
  void on_transaction_end(SessionState& state, TransactionOutcome outcome) const override;
};

}  // namespace pgtether::session
