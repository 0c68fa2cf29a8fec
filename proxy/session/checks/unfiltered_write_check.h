#pragma once

#include "proxy/session/statement_check.h"

namespace pgtether::session {

// Refuses an UPDATE or DELETE without WHERE before it writes, if its table has more rows than
// max_rows_changed. Rolling it back afterwards would leave the dead rows and the WAL behind.
class UnfilteredWriteCheck : public StatementCheck {
 public:
  [[nodiscard]] bool applies_to(const SessionState& /*state*/,
                                const StatementRun& run) const override {
    const std::shared_ptr<Portal>& portal = run.execution.portal;
    return run.plan.checks_unfiltered_write && (!portal || portal->tally.rows.value == 0);
  }
  AsyncStep before_execute(SessionState& state, StatementRun& run) const override;
};

}  // namespace pgtether::session
