#pragma once

#include <optional>

#include "protocol/backend.h"
#include "proxy/net/peer.h"

namespace pgtether::net {

// One backend process, and the way to reach its server again.
struct Backend {
  // A host name can stand for several servers, so a cancel goes to the address itself.
  SocketAddress address;
  bool uses_tls = false;
  std::optional<protocol::backend::CancelKey> key;
  // It was running by then. This tells it from a later process with the same id.
  Instant logged_in;
};

struct ServerLink {
  Peer peer;
  Backend backend;
};

}  // namespace pgtether::net
