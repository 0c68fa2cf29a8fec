#pragma once

#include "protocol/backend.h"
#include "proxy/session/login/login.h"

namespace pgtether::session {

// Whoever answers the server's authentication requests: the client, or the proxy.
class Authenticator {
 public:
  virtual ~Authenticator() = default;

  // For every request, AuthenticationOk included.
  virtual Need on_request(protocol::backend::Authentication request, LoginOutput& output) = 0;
  // Only after it has asked for one.
  virtual Need on_client_message(const protocol::Message& /*message*/, LoginOutput& /*output*/) {
    return Need::kServerMessage;
  }
};

inline protocol::Diagnostic unsupported_authentication() {
  return protocol::Diagnostic::fatal("28000",
                                     "pgtether: the server asks for a kind of authentication other "
                                     "than scram-sha-256, md5 or password");
}

}  // namespace pgtether::session
