#pragma once

#include "proxy/session/statement_check.h"

namespace pgtether::session {

// Limits CREATE, ALTER and DROP DATABASE to the databases that the principal may reach, applies
// max_rows_dropped before a DROP DATABASE, which cannot be undone, and records what it creates.
class DatabaseCheck : public StatementCheck {
 public:
  [[nodiscard]] bool applies_to(const SessionState& /*state*/,
                                const StatementRun& run) const override {
    return !run.get_statement_info().databases.empty();
  }
  AsyncStep before_execute(SessionState& state, StatementRun& run) const override;
  AsyncStep after_execute(SessionState& state, StatementRun& run) const override;
};

// At login: finds out whether the principal created the session's database, which is then
// disposable.
Task check_database_ownership(SessionState& state);

}  // namespace pgtether::session
