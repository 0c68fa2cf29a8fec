#pragma once

#include <optional>
#include <string_view>

#include "proxy/session/session_state.h"
#include "proxy/session/task.h"

namespace pgtether::session {

// A statement earlier in the batch may have changed how the server reads `sql`, and the server
// reports that only when the batch ends.
bool is_dialect_uncertain(const SessionState& state, std::string_view sql);

// Asks the server. There is no result if the client has been sent an error.
Async<std::optional<sql::Dialect>> query_dialect(SessionState& state);

}  // namespace pgtether::session
