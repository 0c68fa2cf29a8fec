#pragma once

#include <cstdint>

#include "proxy/session/session_state.h"
#include "proxy/session/statement_run.h"
#include "proxy/session/step.h"

namespace pgtether::session {

// What makes the transaction commit.
enum class CommitCause : std::uint8_t {
  kStatement,   // such as COMMIT
  kEndOfBatch,  // a Sync, or the end of a Query, outside a transaction block
};

// A rule that plugs into the sequence that every statement passes. statement_sequence.cc lists
// them. A check has no state of its own, so all sessions share one instance.
class StatementCheck {
 public:
  virtual ~StatementCheck() = default;

  // Whether the three hooks below are called for this statement.
  [[nodiscard]] virtual bool applies_to(const SessionState& state,
                                        const StatementRun& run) const = 0;
  virtual AsyncStep before_execute(SessionState& /*state*/, StatementRun& /*run*/) const {
    co_return StepResult::kOk;
  }
  // The statement has just been sent. What is sent here shares its round trip.
  virtual void on_sent(SessionState& /*state*/, const StatementRun& /*run*/) const {}
  // The statement has completed, and the client has not been told. Not called if it is pipelined.
  virtual AsyncStep after_execute(SessionState& /*state*/, StatementRun& /*run*/) const {
    co_return StepResult::kOk;
  }

  // These two are called only in a session that has run a statement that may write.
  virtual AsyncStep before_commit(SessionState& /*state*/, CommitCause /*cause*/) const {
    co_return StepResult::kOk;
  }
  virtual void on_transaction_end(SessionState& /*state*/, TransactionOutcome /*outcome*/) const {}
};

}  // namespace pgtether::session
