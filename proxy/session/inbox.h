#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "protocol/diagnostic.h"
#include "protocol/wire.h"
#include "proxy/session/queue.h"
#include "rules/units.h"
#include "rules/violation.h"

namespace pgtether::session {

// The client's messages that have arrived whole and wait their turn.
//
// CopyData is the exception: whatever part has arrived becomes a message of its own. Its boundaries
// mean nothing to the server, so a row of any size streams, and CopyFail can follow at any moment.
class Inbox {
 public:
  using Fault = std::variant<protocol::Diagnostic, Violation>;

  explicit Inbox(Bytes max_message_size) : max_message_size_(max_message_size) {}

  // After a fault the stream cannot be framed any more.
  std::optional<Fault> receive(std::string_view input);

  void push(std::string message);
  protocol::Message pop();
  void shrink() { messages_.shrink(); }

  [[nodiscard]] bool empty() const { return messages_.empty(); }
  [[nodiscard]] bool next_is(char type) const {
    return !empty() && messages_.front().type() == type;
  }
  [[nodiscard]] bool last_is(char type) const {
    return !empty() && messages_.back().type() == type;
  }
  [[nodiscard]] bool full() const;

 private:
  std::optional<Fault> begin_message();

  Bytes max_message_size_;
  Queue<protocol::Message> messages_;
  std::size_t queued_bytes_ = 0;
  std::string partial_;
  std::size_t body_left_ = 0;
};

}  // namespace pgtether::session
