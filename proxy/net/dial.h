#pragma once

#include "proxy/net/runtime.h"
#include "proxy/net/server_link.h"

namespace pgtether::net {

enum class Encryption : std::uint8_t { kNone, kIfOffered, kRequired };

// Connects `link` to the route's server, within its connect_timeout and short of a start-up packet.
// If `link` has an address, no other is tried. PermissionDenied means that TLS failed.
Async<absl::Status> dial(Loop& loop, const Route& route, Encryption encryption, ServerLink& link);

}  // namespace pgtether::net
