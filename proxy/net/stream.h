#pragma once

#include <span>
#include <string>

#include "proxy/net/socket.h"
#include "proxy/net/tls.h"
#include "proxy/session/outbox.h"

namespace pgtether::net {

// A socket, with or without TLS. OpenSSL works on the socket itself, since Asio's wrapper would
// hold 70 kB of buffers for each connection.
class Stream {
 public:
  // A stream that belongs to no loop.
  struct Parked {
    Descriptor descriptor;
    TlsConnection tls;
  };

  Stream() = default;
  explicit Stream(Socket socket) : socket_(std::move(socket)) {}
  Stream(Loop& loop, Parked parked);

  // Waits for the first byte, and leaves it unread.
  Async<bool> opens_with_tls();
  Async<absl::Status> start_tls(const TlsContext& context);

  Transfer read(std::span<char> buffer);
  // Consumes as much as the socket takes. False if the other side has gone.
  bool write(session::Outbox& output);
  void shut_down_sending();

  // As Socket::when(), but it also knows of input that waits inside OpenSSL.
  void when(Ready ready, Callback callback);
  Task until(Ready ready);

  Socket& socket() { return socket_; }
  // Null without TLS.
  [[nodiscard]] const SSL* tls() const { return tls_.get(); }
  [[nodiscard]] std::string binding() const { return tls_ ? channel_binding(*tls_) : ""; }
  Parked park() { return {socket_.release(), std::move(tls_)}; }

 private:
  Transfer read_tls(std::span<char> buffer);
  Transfer write_tls(session::Outbox& output);
  bool must_wait(int result);

  Socket socket_;
  TlsConnection tls_;
  // The socket may be empty although read() has more to tell.
  bool holds_input_ = false;
  bool tls_failed_ = false;
};

}  // namespace pgtether::net
