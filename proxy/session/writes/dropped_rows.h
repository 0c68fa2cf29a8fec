#pragma once

#include <optional>

#include "proxy/session/session_state.h"
#include "proxy/session/statement_run.h"
#include "proxy/session/task.h"
#include "rules/writes/budgets.h"

namespace pgtether::session {

// The whole effect of the statement whose measurement has just arrived. There is no result if the
// client has been sent an error.
//
// Rows that are gone cannot be counted. So if the statement dropped any, it is undone, the rows are
// counted, and it is replayed if they are within max_rows_dropped.
Async<std::optional<WriteCharge>> measure_statement(SessionState& state, const StatementRun& run);

}  // namespace pgtether::session
