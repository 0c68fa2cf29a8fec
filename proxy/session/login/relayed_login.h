#pragma once

#include <string>

#include "proxy/session/login/authenticator.h"

namespace pgtether::session {

// Passes authentication between the client and the server, and refuses what would let the client
// borrow the proxy's standing there.
class RelayedLogin : public Authenticator {
 public:
  struct Situation {
    // Why the server's trust in the proxy must not extend to this client. Empty if it may.
    std::string needs_challenge_because;
    bool client_uses_tls = false;
    // The client could have used TLS.
    bool client_was_offered_tls = false;
    // The proxy presents the server's own certificate, so channel binding reaches through it.
    bool same_certificate = false;
  };

  explicit RelayedLogin(Situation situation) : situation_(std::move(situation)) {}

  Need on_request(protocol::backend::Authentication request, LoginOutput& output) override;
  Need on_client_message(const protocol::Message& message, LoginOutput& output) override;

 private:
  Situation situation_;
  bool challenged_ = false;
  bool awaits_mechanism_ = false;
};

}  // namespace pgtether::session
