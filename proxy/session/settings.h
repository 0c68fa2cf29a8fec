#pragma once

#include <string_view>

#include "proxy/session/session_state.h"
#include "proxy/session/step.h"

// Keeps the managed and the pinned settings in force on the server.
namespace pgtether::session {

// The error for an upstream that refuses or drops them. `how` follows "the upstream".
Diagnostic upstream_lost_settings(std::string_view how);

// At login. Ends the session if they have not taken hold.
Task establish_settings(SessionState& state);

bool needs_settings_check(const SessionState& state, sql::SettingsChange change);
// Reads them back, in the transaction of the statement that made `change`, and puts right those
// that may not stand.
AsyncStep restore_settings(SessionState& state, sql::SettingsChange change);

// Between transactions, for what could not be seen or put right inside one.
bool settings_need_refresh(const SessionState& state);
Task refresh_settings(SessionState& state);

// Sends the statements that give the pinned settings their values.
void set_pinned(SessionState& state, const Request& request);

}  // namespace pgtether::session
