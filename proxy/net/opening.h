#pragma once

#include <absl/status/statusor.h>

#include "protocol/startup.h"
#include "proxy/net/peer.h"

namespace pgtether::net {

// Settles encryption with a client, and reads the packet that says what it came for: a Startup, a
// CancelRequest, or else a Diagnostic to refuse it with. Without `tls`, TLS is declined.
Async<absl::StatusOr<protocol::Opening>> read_opening(Peer& client, const TlsContext* tls);

}  // namespace pgtether::net
