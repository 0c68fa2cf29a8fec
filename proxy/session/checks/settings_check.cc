#include "proxy/session/checks/settings_check.h"

#include <utility>

#include "proxy/session/gate.h"
#include "proxy/session/internal_query.h"

namespace pgtether::session {
namespace {

AsyncStep check_still_read_only(SessionState& state) {
  // A transaction gets an id with its first write.
  static constexpr InternalStatement kIsClean{
      "SELECT pg_catalog.current_setting('transaction_read_only')::pg_catalog.bool "
      "AND pg_catalog.txid_current_if_assigned() IS NULL"};

  const std::optional<InternalRows> rows = co_await run_internal_query(state, kIsClean);
  if (!rows) co_return StepResult::kFailed;
  if (get_single_value(*rows) == "t") co_return StepResult::kOk;
  Violation violation{Code::kReadonlyViolation,
                      "pgtether: the statement left read-only mode and was rolled back; writing "
                      "needs access level read-write, so ask the user to raise it"};
  co_return co_await fail(state, std::move(violation));
}

}  // namespace

void SettingsCheck::on_sent(SessionState& state, const StatementRun& run) const {
  const sql::Statement& statement_info = run.get_statement_info();
  // Such a change can outlive a rollback, hide behind a local value, or be made by the commit.
  state.settings_in_doubt |= statement_info.settings == sql::SettingsChange::kUnknown ||
                             statement_info.commits_itself || statement_info.with_hold;
}

AsyncStep SettingsCheck::after_execute(SessionState& state, StatementRun& run) const {
  const sql::Statement& statement_info = run.get_statement_info();
  if (statement_info.settings == sql::SettingsChange::kUnknown && state.policy().enforced() &&
      state.policy().access == Access::kReadOnly) {
    CO_RETURN_IF_FAILED(check_still_read_only(state));
  }
  CO_RETURN_IF_FAILED(restore_settings(state, statement_info.settings));
  if (!statement_info.commits_itself) co_return StepResult::kOk;
  // The change has committed, as DISCARD ALL does. A later ROLLBACK must not undo the correction.
  co_return co_await sync(state);
}

}  // namespace pgtether::session
