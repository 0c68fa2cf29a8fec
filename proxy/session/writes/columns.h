#pragma once

#include "proxy/session/session_state.h"
#include "proxy/session/step.h"
#include "rules/writes/measurement.h"

// The corrections to a measured effect that depend on the columns that a statement names.
namespace pgtether::session {

// Adds the statement's overwritten_columns, in each table that it rewrote, to `effect.drops`.
AsyncStep add_overwritten_columns(SessionState& state, const sql::Statement& statement_info,
                                  StatementEffect& effect);

// Whether the latest statement updated a table whose newest column is the principal's own.
bool may_have_updated_own_columns(const SessionState& state, const WriteCharge& charge);
// Takes an UPDATE that assigns only to the principal's own columns out of `charge.hourly`.
AsyncStep exempt_own_columns(SessionState& state, std::string_view text, WriteCharge& charge);

}  // namespace pgtether::session
