#pragma once

#include <optional>
#include <string_view>

#include "proxy/session/session_state.h"
#include "proxy/session/step.h"

// The gate: nothing that could commit, and no later statement, goes upstream until the statement
// before it has ended within budget. These are the steps that wait for that, and that abort.
namespace pgtether::session {

// Waits until the server has answered all that it was sent. A trip ends here, as an error.
AsyncStep wait_until_idle(SessionState& state);

// Aborts as if the server had raised `error` at this point. The result is always kFailed.
AsyncStep fail(SessionState& state, Diagnostic error);
AsyncStep fail(SessionState& state, Violation violation);
// The same, except that in observe mode it only reports the violation.
AsyncStep enforce(SessionState& state, Violation violation);

// Sends Sync if a batch is open, and waits. Outside a transaction block that commits, so a batch
// with statements of the client's ends by end_batch() instead.
AsyncStep sync(SessionState& state);

// Has the server parse `sql` without analysing or running it, which always aborts. Returns the
// server's error: a syntax error, or else its objection to several statements in one Parse.
Async<std::optional<Diagnostic>> probe_syntax(SessionState& state, std::string_view statement_name,
                                              std::string_view sql);
// Whether the probe's error is about the text itself.
bool is_syntax_error(const std::optional<Diagnostic>& probe_error);

// Fails with `refusal`, or with the server's own error if `sql` has a syntax error.
AsyncStep refuse(SessionState& state, Violation refusal, std::string_view statement_name,
                 std::string_view sql);

}  // namespace pgtether::session
