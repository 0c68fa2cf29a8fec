#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "protocol/wire.h"
#include "proxy/net/stream.h"

namespace pgtether::net {

// The other side of a connection, for the slow-paced exchanges before and after a session. None of
// these steps has a time limit of its own. A connection that ends gives Cancelled.
struct Peer {
  // Appends what comes next to `input`.
  Async<absl::Status> receive();
  // A login's next message, or InvalidArgument if it is malformed or too large.
  Async<absl::StatusOr<protocol::Message>> next_message();
  Async<absl::Status> send(std::string bytes);
  Async<absl::Status> send(session::Outbox& output);
  // Reads and forgets all that comes, until the connection ends.
  Async<absl::Status> drain();
  // Sends `last_words`, and gives the other side two seconds to close. Closing first, with input
  // unread, would reset the connection and could cost it those words.
  Task part(Loop& loop, std::string last_words);

  Stream stream;
  std::string input;
};

}  // namespace pgtether::net
