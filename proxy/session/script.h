#pragma once

#include <string_view>

#include "proxy/session/session_state.h"
#include "proxy/session/step.h"

namespace pgtether::session {

// Runs a Query of several statements, one statement at a time, so that none starts before the one
// ahead of it has ended within budget. To the client it looks as if the server had run it whole.
AsyncStep run_script(SessionState& state, std::string_view sql, sql::Dialect dialect);

}  // namespace pgtether::session
