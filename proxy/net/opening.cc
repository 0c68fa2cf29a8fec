#include "proxy/net/opening.h"

#include <utility>
#include <variant>

namespace pgtether::net {
namespace {

using protocol::Diagnostic;
using protocol::Opening;

Async<absl::Status> accept_direct_tls(Stream& client, const TlsContext& tls) {
  const bool direct = co_await client.opens_with_tls();
  if (!direct) co_return absl::OkStatus();

  const absl::Status status = co_await client.start_tls(tls);
  // Otherwise a client of another protocol could be led here by a shared certificate.
  if (status.ok() && !agreed_on_postgresql(*client.tls())) {
    co_return absl::PermissionDeniedError("direct TLS needs the ALPN protocol postgresql");
  }
  co_return status;
}

}  // namespace

Async<absl::StatusOr<Opening>> read_opening(Peer& client, const TlsContext* tls) {
  absl::Status status;
  if (tls != nullptr) status = co_await accept_direct_tls(client.stream, *tls);
  bool asked_for_tls = false;
  bool asked_for_gss = false;

  while (status.ok()) {
    Opening opening = protocol::take_opening(client.input);
    if (std::holds_alternative<protocol::Incomplete>(opening)) {
      status = co_await client.receive();
      continue;
    }
    const bool wants_tls = std::holds_alternative<protocol::SslRequest>(opening);
    if (!wants_tls && !std::holds_alternative<protocol::GssEncRequest>(opening)) co_return opening;

    if (std::exchange(wants_tls ? asked_for_tls : asked_for_gss, true) ||
        client.stream.tls() != nullptr) {
      co_return Opening(Diagnostic::fatal("08P01", "pgtether: encryption was already negotiated"));
    }
    const bool accepts = wants_tls && tls != nullptr;
    // Anyone on the way could have put it there.
    if (accepts && !client.input.empty()) {
      co_return Opening(
          Diagnostic::fatal("08P01", "pgtether: received unencrypted data after SSL request"));
    }
    status = co_await client.send(accepts ? "S" : "N");
    if (status.ok() && accepts) status = co_await client.stream.start_tls(*tls);
  }
  co_return status;
}

}  // namespace pgtether::net
