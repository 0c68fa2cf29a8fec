#pragma once

#include "proxy/session/session_state.h"
#include "proxy/session/step.h"

namespace pgtether::session {

// Ends the batch with statements that leave the server connection as a new one would be. A failure
// of these only keeps the connection out of the pool; the result is that of the batch before them.
AsyncStep reset_for_reuse(SessionState& state, bool in_block);

// That went well, and nothing has been sent since.
inline bool is_as_new(const SessionState& state) {
  return state.as_new_after == state.upstream.sent();
}

}  // namespace pgtether::session
