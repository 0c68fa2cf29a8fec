#pragma once

#include "proxy/session/session_state.h"
#include "proxy/session/statement_run.h"
#include "proxy/session/step.h"

// The one sequence that every statement passes, whichever message carried it: admission, then each
// check's before_execute, the statement, after_execute, before_commit and on_transaction_end.
namespace pgtether::session {

// Runs one statement up to and including after_execute, and commits nothing unless the statement
// itself does. A completion that is held stays held, because an error at commit may replace it.
AsyncStep run_statement(SessionState& state, StatementRun& run);

// The commit point outside the client's transaction blocks: commits what the batch has done, or
// rolls it back if the client has been sent an error.
AsyncStep end_batch(SessionState& state);

// Ends the batch, and then the client's turn with ReadyForQuery.
Task report_ready(SessionState& state);

// Called as the server's replies, or the end of the session, show the outcome.
void notify_transaction_end(SessionState& state, TransactionOutcome outcome);

}  // namespace pgtether::session
