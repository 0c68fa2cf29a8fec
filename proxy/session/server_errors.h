#pragma once

#include <cstddef>

#include "protocol/diagnostic.h"
#include "proxy/session/session_state.h"

namespace pgtether::session {

// What is kept of each field of an error that does not fit the byte budget.
inline constexpr std::size_t kShortenedFieldSize = 512;

// Marks the fields that were cut at that size, and ends them on a whole character.
void mark_shortened(Diagnostic& error, sql::Encoding encoding);

// Decides who gets an ErrorResponse: the client, the proxy's own probe, or nobody, because a trip's
// error takes its place.
void on_server_error(SessionState& state, Diagnostic error);

// For an error that has been streamed to the client as it came.
void on_server_error_forwarded(SessionState& state);

}  // namespace pgtether::session
