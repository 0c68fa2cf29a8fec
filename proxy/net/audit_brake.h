#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "proxy/net/worker.h"
#include "proxy/observe/fields.h"

// Work is held back, and then refused, while the audit file does not take its records. So memory
// stays bounded, and nothing runs whose record would be lost. Without an audit file, none of this
// has any effect.
namespace pgtether::net {

// Its statements wait while the backlog is heavy, and are refused once it is overdue.
std::unique_ptr<SessionAccount> with_audit_brake(const Commons& commons,
                                                 std::unique_ptr<SessionAccount> account);

// The error for new work, if the backlog is overdue.
std::optional<Violation> check_audit_backlog(const Commons& commons);

// The error that ends a login or a session, if the backlog is full. A session that is refused
// everything else can still fill it, with refusals and COMMITs.
Refusal check_audit_room(const Commons& commons);

// As record(), for an attempt that came to nothing. Nothing can stop clients from making those, so
// they are only counted while the backlog is full.
void record_attempt(Worker& worker, std::string_view event, observe::Fields fields);

}  // namespace pgtether::net
