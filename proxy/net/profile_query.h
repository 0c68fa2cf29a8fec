#pragma once

#include <absl/status/status.h>

#include <string>

#include "proxy/net/runtime.h"
#include "proxy/net/server_link.h"
#include "proxy/session/request.h"

namespace pgtether::net {

// Logs in to `database` with the profile's credentials, runs the proxy's own `sql` in a read-only
// session, adds its rows to `rows`, and disconnects. Where `backend` has an address, it goes to
// that very server.
Async<absl::Status> run_profile_query(Loop& loop, Route& route, Backend backend,
                                      std::string database, std::string sql,
                                      session::InternalRows& rows);

}  // namespace pgtether::net
