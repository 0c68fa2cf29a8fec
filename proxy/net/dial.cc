#include "proxy/net/dial.h"

#include <array>
#include <utility>
#include <vector>

#include "protocol/startup.h"

namespace pgtether::net {
namespace {

Async<absl::Status> connect_to(Loop& loop, SocketAddress address, ServerLink& link) {
  absl::StatusOr<Socket> socket = co_await Socket::connect(loop, address);
  if (!socket.ok()) co_return socket.status();
  link.peer = Peer{Stream(*std::move(socket))};
  link.backend.address = std::move(address);
  link.backend.uses_tls = false;
  co_return absl::OkStatus();
}

Async<absl::Status> connect_to_any(Loop& loop, const Endpoint& endpoint, ServerLink& link) {
  const auto addresses = co_await resolve(loop, endpoint);
  if (!addresses.ok()) co_return addresses.status();
  absl::Status status = absl::UnavailableError("the host has no address");
  for (const SocketAddress& address : *addresses) {
    status = co_await connect_to(loop, address, link);
    if (status.ok()) break;
  }
  co_return status;
}

Async<absl::Status> encrypt(const Route& route, Encryption encryption, ServerLink& link) {
  Stream& stream = link.peer.stream;
  absl::Status status = co_await link.peer.send(protocol::ssl_request());
  if (!status.ok()) co_return status;

  // One byte and no more, so that nothing sent in the clear can pass for part of the session.
  std::array<char, 1> answer{};
  for (Transfer transfer; transfer.size == 0; transfer = stream.read(answer)) {
    if (transfer.closed) co_return absl::UnavailableError("it closed the connection at once");
    co_await stream.until(Ready::kToRead);
  }
  if (answer[0] == 'S') {
    link.backend.uses_tls = true;
    status = co_await stream.start_tls(*route.tls());
  } else if (answer[0] != 'N') {
    status = absl::UnavailableError("it does not answer as PostgreSQL does");
  } else if (encryption == Encryption::kRequired) {
    status = absl::UnavailableError("it does not offer TLS, which sslmode requires");
  }
  co_return status;
}

Async<absl::Status> reach(Loop& loop, const Route& route, Encryption encryption, ServerLink& link) {
  absl::Status status;
  if (link.backend.address.empty()) {
    status = co_await connect_to_any(loop, route.profile.endpoint, link);
  } else {
    status = co_await connect_to(loop, link.backend.address, link);
  }
  if (status.ok() && encryption != Encryption::kNone) {
    status = co_await encrypt(route, encryption, link);
  }
  co_return status;
}

}  // namespace

Async<absl::Status> dial(Loop& loop, const Route& route, Encryption encryption, ServerLink& link) {
  return within(loop, route.profile.connect_timeout, reach(loop, route, encryption, link));
}

}  // namespace pgtether::net
