#include "proxy/net/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>
#include <utility>

namespace pgtether::net {

Stream::Stream(Loop& loop, Parked parked)
    : socket_(loop, std::move(parked.descriptor)), tls_(std::move(parked.tls)) {}

Async<bool> Stream::opens_with_tls() {
  constexpr char kTlsHandshake = 0x16;

  std::array<char, 1> first{};
  for (Transfer seen; seen.size == 0 && !seen.closed; seen = socket_.peek(first)) {
    co_await until(Ready::kToRead);
  }
  co_return first[0] == kTlsHandshake;
}

Async<absl::Status> Stream::start_tls(const TlsContext& context) {
  tls_ = context.new_connection();
  if (!tls_ || SSL_set_fd(tls_.get(), socket_.number()) != 1) {
    co_return absl::ResourceExhaustedError(tls_failure(tls_.get()));
  }
  while (true) {
    const int state = SSL_get_error(tls_.get(), SSL_do_handshake(tls_.get()));
    if (state == SSL_ERROR_NONE) break;
    if (state != SSL_ERROR_WANT_READ && state != SSL_ERROR_WANT_WRITE) {
      tls_failed_ = true;
      co_return absl::PermissionDeniedError("TLS failed: " + tls_failure(tls_.get()));
    }
    co_await until(state == SSL_ERROR_WANT_READ ? Ready::kToRead : Ready::kToWrite);
  }
  holds_input_ = true;
  co_return absl::OkStatus();
}

Transfer Stream::read(std::span<char> buffer) {
  return tls_ ? read_tls(buffer) : socket_.read(buffer);
}

Transfer Stream::read_tls(std::span<char> buffer) {
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    std::size_t size = 0;
    const int result = SSL_read_ex(tls_.get(), &buffer[filled], buffer.size() - filled, &size);
    if (result != 1) {
      const bool closed = !must_wait(result);
      // The end is told by itself, after the last bytes.
      holds_input_ = closed;
      return {filled, closed && filled == 0};
    }
    filled += size;
    // A short record with nothing behind it ends what the other side had to say.
    if (size < SSL3_RT_MAX_PLAIN_LENGTH / 4 && SSL_has_pending(tls_.get()) == 0) break;
  }
  holds_input_ = filled == buffer.size();
  return {filled};
}

bool Stream::write(session::Outbox& output) {
  while (!output.empty()) {
    const std::size_t wanted = output.size();
    const Transfer written = tls_ ? write_tls(output) : socket_.write(output.pieces());
    output.consume(written.size);
    if (written.closed) return false;
    // OpenSSL takes a record at a time, but a socket that takes less than all is full.
    if (written.size == 0 || (!tls_ && written.size < wanted)) break;
  }
  return true;
}

Transfer Stream::write_tls(session::Outbox& output) {
  // One record is cheaper than two.
  if (output.first_piece().size() < std::min<std::size_t>(output.size(), SSL3_RT_MAX_PLAIN_LENGTH))
    output.keep();
  const std::string_view piece = output.first_piece();
  std::size_t size = 0;
  const int result = SSL_write_ex(tls_.get(), piece.data(), piece.size(), &size);
  return {size, result != 1 && !must_wait(result)};
}

// Without renegotiation, a read waits only to read and a write only to write.
bool Stream::must_wait(int result) {
  const int state = SSL_get_error(tls_.get(), result);
  if (state == SSL_ERROR_WANT_READ || state == SSL_ERROR_WANT_WRITE) return true;
  // An error left on this thread's queue would be blamed on another connection.
  ERR_clear_error();
  tls_failed_ = state != SSL_ERROR_ZERO_RETURN;
  return false;
}

void Stream::shut_down_sending() {
  // OpenSSL forbids this after a failure.
  if (tls_ && !tls_failed_ && SSL_shutdown(tls_.get()) < 0) ERR_clear_error();
  socket_.shut_down_sending();
}

void Stream::when(Ready ready, Callback callback) {
  if (ready == Ready::kToRead && holds_input_) {
    socket_.soon(ready, std::move(callback));
  } else {
    socket_.when(ready, std::move(callback));
  }
}

Task Stream::until(Ready ready) {
  Wakeup wakeup;
  when(ready, wakeup.callback());
  co_await wakeup;
}

}  // namespace pgtether::net
