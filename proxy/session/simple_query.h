#pragma once

#include <cstdint>
#include <string_view>

#include "proxy/session/session_state.h"
#include "proxy/session/statement_run.h"
#include "proxy/session/step.h"

// The messages that end with a ReadyForQuery of their own.
namespace pgtether::session {

AsyncStep on_query(SessionState& state, std::string_view sql);
AsyncStep on_function_call(SessionState& state, std::uint32_t oid, std::string_view message);

// Runs one statement of a Query, and leaves its completion held. `position_shift` is its position.
AsyncStep run_query_statement(SessionState& state, StatementRun& run);

}  // namespace pgtether::session
