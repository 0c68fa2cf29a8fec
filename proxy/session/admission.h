#pragma once

#include "proxy/session/session_state.h"
#include "proxy/session/step.h"

// What must hold before a statement's messages go upstream: the policy, a slot and the quotas.
namespace pgtether::session {

// The refusal that stands without asking the server anything, or null.
const Violation* get_outright_refusal(const sql::Statement& statement_info);

// Waits for a slot and checks the quotas. `is_statement` is false for a Parse or a Bind.
AsyncStep acquire_slot(SessionState& state, const sql::Statement& statement_info,
                       bool is_statement);

AsyncStep admit_statement(SessionState& state, const Execution& execution);

}  // namespace pgtether::session
