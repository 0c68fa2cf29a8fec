#pragma once

#include "protocol/frontend.h"
#include "proxy/session/session_state.h"
#include "proxy/session/step.h"

// The extended protocol. `message` is the client's own bytes, which go up unchanged.
namespace pgtether::session {

AsyncStep on_parse(SessionState& state, protocol::frontend::Parse parse, std::string_view message);
AsyncStep on_bind(SessionState& state, protocol::frontend::Bind bind, std::string_view message);
AsyncStep on_execute(SessionState& state, protocol::frontend::Execute execute,
                     std::string_view message);
AsyncStep on_close(SessionState& state, protocol::frontend::Close close, std::string_view message);
AsyncStep on_sync(SessionState& state);

}  // namespace pgtether::session
