#pragma once

#include "proxy/session/settings.h"
#include "proxy/session/statement_check.h"

namespace pgtether::session {

// After a statement that may have changed the managed or the pinned settings: fails it if it left
// read-only mode, and restores the values that the policy does not allow.
class SettingsCheck : public StatementCheck {
 public:
  [[nodiscard]] bool applies_to(const SessionState& state, const StatementRun& run) const override {
    const sql::SettingsChange change = run.get_statement_info().settings;
    return change != sql::SettingsChange::kNone && needs_settings_check(state, change);
  }
  void on_sent(SessionState& state, const StatementRun& run) const override;
  AsyncStep after_execute(SessionState& state, StatementRun& run) const override;
};

}  // namespace pgtether::session
