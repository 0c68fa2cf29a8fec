#pragma once

#include "proxy/session/session_state.h"
#include "proxy/session/task.h"

namespace pgtether::session {

// The requests half of a session: from the first ReadyForQuery, through each of the client's
// messages in turn, to its Terminate.
Task handle_requests(SessionState& state);

// During COPY FROM STDIN the client's messages flow while that coroutine waits for the result.
void relay_copy_data(SessionState& state);

}  // namespace pgtether::session
