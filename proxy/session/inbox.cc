#include "proxy/session/inbox.h"

#include <fmt/format.h>

#include <utility>

#include "protocol/frontend.h"

namespace pgtether::session {
namespace {

namespace frontend = protocol::frontend;
using protocol::kHeaderSize;
using protocol::take;

}  // namespace

std::optional<Inbox::Fault> Inbox::receive(std::string_view input) {
  while (!input.empty()) {
    if (partial_.size() < kHeaderSize) {
      partial_.append(take(input, kHeaderSize - partial_.size()));
      if (partial_.size() < kHeaderSize) break;
      if (auto fault = begin_message()) return fault;
    }
    const std::string_view piece = take(input, body_left_);
    body_left_ -= piece.size();
    if (partial_[0] == frontend::kCopyData) {
      if (!piece.empty()) push(frontend::copy_data(piece));
      if (body_left_ == 0) partial_.clear();
    } else {
      partial_.append(piece);
      if (body_left_ == 0) push(std::exchange(partial_, {}));
    }
  }
  return std::nullopt;
}

std::optional<Inbox::Fault> Inbox::begin_message() {
  const auto header = protocol::Header::at(partial_.data());
  if (!frontend::is_known_type(header.type)) {
    return protocol::Diagnostic::fatal("08P01",
                                       fmt::format("pgtether: invalid frontend message type {}",
                                                   +static_cast<unsigned char>(header.type)));
  }
  if (!header.valid()) {
    return protocol::Diagnostic::fatal("08P01", "pgtether: invalid message length");
  }
  const Bytes size{header.message_size()};
  if (header.type != frontend::kCopyData && size > max_message_size_) {
    return message_too_large(max_message_size_, size);
  }
  body_left_ = header.body_size();
  return std::nullopt;
}

void Inbox::push(std::string message) {
  queued_bytes_ += message.size();
  messages_.push(protocol::Message(std::move(message)));
}

protocol::Message Inbox::pop() {
  queued_bytes_ -= messages_.front().bytes().size();
  return messages_.pop();
}

bool Inbox::full() const {
  // Reading ahead is how the proxy sees a client hang up while its statement runs.
  constexpr std::size_t kReadAhead = kilobytes(256).value;
  return queued_bytes_ + messages_.size() * sizeof(protocol::Message) >= kReadAhead;
}

}  // namespace pgtether::session
