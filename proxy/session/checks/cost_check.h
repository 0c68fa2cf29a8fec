#pragma once

#include <cstddef>
#include <optional>

#include "proxy/session/statement_check.h"

namespace pgtether::session {

// Has the server plan the statement, and fails if the estimate exceeds max_cost. `bound` has the
// client's parameters, if it can have any.
AsyncStep check_cost(SessionState& state, const Execution& execution,
                     std::optional<InternalStatement> bound, std::ptrdiff_t position_shift);

// For a Query. In the extended protocol the check follows the Bind, which has the parameters.
class CostCheck : public StatementCheck {
 public:
  [[nodiscard]] bool applies_to(const SessionState& /*state*/,
                                const StatementRun& run) const override {
    return run.plan.checks_cost && run.carrier == Carrier::kQuery;
  }
  AsyncStep before_execute(SessionState& state, StatementRun& run) const override;
};

}  // namespace pgtether::session
