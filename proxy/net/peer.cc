#include "proxy/net/peer.h"

#include <array>

#include "proxy/session/login/login.h"

namespace pgtether::net {
namespace {

absl::Status closed() { return absl::CancelledError("the connection was closed"); }

// Not a coroutine, so that the buffer is on the stack.
Transfer read_into(std::string& input, Stream& stream) {
  std::array<char, kilobytes(64).value> buffer;
  const Transfer transfer = stream.read(buffer);
  input.append(buffer.data(), transfer.size);
  return transfer;
}

Async<absl::Status> send_and_drain(Peer& peer, std::string bytes) {
  absl::Status status = co_await peer.send(std::move(bytes));
  peer.stream.shut_down_sending();
  if (status.ok()) status = co_await peer.drain();
  co_return status;
}

}  // namespace

Async<absl::Status> Peer::receive() {
  while (true) {
    // Waiting first gives other connections their turn.
    co_await stream.until(Ready::kToRead);
    const Transfer transfer = read_into(input, stream);
    if (transfer.closed) co_return closed();
    if (transfer.size > 0) co_return absl::OkStatus();
  }
}

Async<absl::StatusOr<protocol::Message>> Peer::next_message() {
  while (true) {
    if (input.size() >= protocol::kHeaderSize) {
      const auto header = protocol::Header::at(input.data());
      const std::size_t size = header.message_size();
      if (!header.valid() || size > session::kMaxLoginMessageSize) {
        co_return absl::InvalidArgumentError("a login message has an invalid length, or over 64kB");
      }
      if (input.size() >= size) {
        protocol::Message message(input.substr(0, size));
        input.erase(0, size);
        co_return message;
      }
    }
    const absl::Status status = co_await receive();
    if (!status.ok()) co_return status;
  }
}

Async<absl::Status> Peer::send(std::string bytes) {
  session::Outbox output;
  output.forward(bytes);
  co_return co_await send(output);
}

Async<absl::Status> Peer::send(session::Outbox& output) {
  while (stream.write(output)) {
    if (output.empty()) co_return absl::OkStatus();
    co_await stream.until(Ready::kToWrite);
  }
  co_return closed();
}

Async<absl::Status> Peer::drain() {
  absl::Status status;
  while (status.ok()) {
    input.clear();
    status = co_await receive();
  }
  co_return absl::OkStatus();
}

Task Peer::part(Loop& loop, std::string last_words) {
  constexpr Duration kPartingTime = std::chrono::seconds(2);
  [[maybe_unused]] const absl::Status parted =
      co_await within(loop, kPartingTime, send_and_drain(*this, std::move(last_words)));
}

}  // namespace pgtether::net
