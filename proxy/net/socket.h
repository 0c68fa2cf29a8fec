#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "proxy/net/descriptor.h"
#include "proxy/net/wait.h"

namespace pgtether::net {

// The bytes of a sockaddr.
using SocketAddress = std::string;

// How a read or write went. With no bytes and not closed, it has to wait.
struct Transfer {
  std::size_t size = 0;
  bool closed = false;
};

// Who is at the other end of a connection that came in.
struct Caller {
  // Absent on a Unix socket.
  std::optional<IpAddress> address;
  bool on_this_machine = false;
  // Only a Unix socket can show this.
  bool is_own_user = false;
};

std::string describe(const Caller& caller);

enum class Ready : std::uint8_t { kToRead, kToWrite };

// A TCP or Unix connection on which no call blocks. It reports readiness and leaves the reading to
// its owner, so that a connection that waits needs no buffer.
class Socket {
 public:
  Socket() = default;
  Socket(Loop& loop, Descriptor connected);
  Socket(Socket&&) noexcept = default;
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  static Async<absl::StatusOr<Socket>> connect(Loop& loop, SocketAddress address);

  Transfer read(std::span<char> buffer);
  Transfer peek(std::span<char> buffer);
  Transfer write(const std::array<std::string_view, 3>& pieces);
  void shut_down_sending();

  // Calls back once, unless the socket is gone first. It replaces an earlier callback.
  void when(Ready ready, Callback callback);
  // The same, without waiting for the socket.
  void soon(Ready ready, Callback callback);
  // Takes the socket to be readable only, and at once, when `pause` has passed.
  void put_off_reading(std::chrono::microseconds pause);
  void forget_callbacks();

  [[nodiscard]] Caller caller() const;
  [[nodiscard]] int number() const;
  Descriptor release();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

Async<absl::StatusOr<std::vector<SocketAddress>>> resolve(Loop& loop, Endpoint endpoint);

// No delay for small writes, and probes that find a peer that has vanished within two minutes.
void tune_tcp(int socket);

}  // namespace pgtether::net
