#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "protocol/diagnostic.h"
#include "protocol/wire.h"

namespace pgtether::session {

// What a login needs next from its owner, who has first written out `to_client` and `to_server`.
enum class Need : std::uint8_t { kClientMessage, kServerMessage, kNothing };

// What the parts of a login have to say.
struct LoginOutput {
  std::string to_client;
  std::string to_server;
  // Set when the login has failed. It has not been put in `to_client`.
  std::optional<protocol::Diagnostic> error;

  Need fail(protocol::Diagnostic cause) {
    error = std::move(cause);
    return Need::kNothing;
  }
};

// The server's own limit on an authentication message.
inline constexpr std::size_t kMaxLoginMessageSize = 65'535 + protocol::kHeaderSize;

// What the server says to a wrong password. An unknown user gets the same.
inline protocol::Diagnostic password_failed(const std::string& user) {
  return protocol::Diagnostic::fatal("28P01",
                                     "password authentication failed for user \"" + user + "\"");
}

}  // namespace pgtether::session
