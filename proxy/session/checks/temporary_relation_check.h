#pragma once

#include "proxy/session/statement_check.h"

namespace pgtether::session {

// Applies a refusal that lapses if all relations that the statement names are temporary.
class TemporaryRelationCheck : public StatementCheck {
 public:
  [[nodiscard]] bool applies_to(const SessionState& /*state*/,
                                const StatementRun& run) const override {
    return run.get_statement_info().refusal && !run.get_statement_info().only_if_temporary.empty();
  }
  AsyncStep before_execute(SessionState& state, StatementRun& run) const override;
};

}  // namespace pgtether::session
