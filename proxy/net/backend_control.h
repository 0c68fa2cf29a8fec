#pragma once

#include <memory>

#include "proxy/net/runtime.h"
#include "proxy/net/server_link.h"

// Stopping a backend from outside its own connection.
namespace pgtether::net {

// Ends when the server has closed the cancel connection. Only then has the signal been sent.
Async<absl::Status> cancel_backend(Loop& loop, const Route& route, Backend backend);

// For a backend that was at work when its session ended: cancels, hangs up, and then, if
// `may_terminate`, terminates it with the profile's credentials. Takes a few seconds at most.
Task stop_backend(Loop& loop, std::shared_ptr<Route> route, ServerLink link, bool may_terminate);

}  // namespace pgtether::net
