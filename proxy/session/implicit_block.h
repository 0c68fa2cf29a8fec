#pragma once

#include "proxy/session/session_state.h"
#include "proxy/session/statement_run.h"
#include "proxy/session/step.h"

// The proxy's own BEGIN and COMMIT, in place of the transaction that the server would have put
// around a whole Query or batch. SessionState::has_implicit_block tells whether one is open.
namespace pgtether::session {

// Sends BEGIN without waiting for it. Does nothing inside a transaction block.
void open_implicit_block(SessionState& state);

// Commits, or rolls back if the client has been sent an error.
AsyncStep close_implicit_block(SessionState& state);

// Makes the client's own transaction command behave as it would without the proxy's block.
AsyncStep adjust_implicit_block(SessionState& state, StatementRun& run);

}  // namespace pgtether::session
