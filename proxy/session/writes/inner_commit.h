#pragma once

#include "proxy/session/session_state.h"
#include "proxy/session/statement_run.h"
#include "proxy/session/step.h"

// A procedure or a DO block can commit in mid-statement, before anything has been measured.
namespace pgtether::session {

// Only outside a transaction block does the server allow that.
bool can_commit_inside(const SessionState& state, const sql::Statement& statement_info);

// Opens a block around the routine, so that its COMMIT fails. Where the plan allows an inner commit
// and the routine's source has transaction control, it instead takes measuring out of the plan.
AsyncStep prevent_inner_commit(SessionState& state, StatementRun& run);

}  // namespace pgtether::session
