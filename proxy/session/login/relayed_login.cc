#include "proxy/session/login/relayed_login.h"

#include <fmt/format.h>

#include <utility>

#include "protocol/frontend.h"
#include "protocol/scram.h"

namespace pgtether::session {
namespace {

namespace backend = protocol::backend;
namespace frontend = protocol::frontend;
using backend::AuthRequest;
using protocol::Diagnostic;

// GSSAPI and SSPI name the server's host, so they cannot pass through another.
bool is_relayable(AuthRequest request) {
  switch (request) {
    case AuthRequest::kOk:
    case AuthRequest::kCleartextPassword:
    case AuthRequest::kMd5Password:
    case AuthRequest::kSasl:
    case AuthRequest::kSaslContinue:
    case AuthRequest::kSaslFinal:
      return true;
  }
  return false;
}

Diagnostic binding_cannot_cross() {
  return Diagnostic::fatal(
      "28000",
      "pgtether: SCRAM channel binding cannot cross a proxy that has TLS on both sides; log in as "
      "a principal with a secret, or connect over TLS with channel_binding=disable, or give "
      "pgtether the server's own certificate");
}

}  // namespace

Need RelayedLogin::on_request(backend::Authentication request, LoginOutput& output) {
  if (request.request == AuthRequest::kOk && !challenged_ &&
      !situation_.needs_challenge_because.empty()) {
    return output.fail(Diagnostic::fatal(
        "28000", fmt::format("pgtether: the server asked for no password, and {}; have pg_hba.conf "
                             "ask for one, or set allow_unchallenged",
                             situation_.needs_challenge_because)));
  }
  if (!is_relayable(request.request)) return output.fail(unsupported_authentication());
  challenged_ = true;
  awaits_mechanism_ = request.request == AuthRequest::kSasl;

  if (awaits_mechanism_ && backend::offers(request.data, protocol::kScramPlus) &&
      !situation_.client_uses_tls) {
    // With sslmode=prefer, a client that was refused over TLS comes back without it. Letting that
    // work would be a silent downgrade.
    if (situation_.client_was_offered_tls) return output.fail(binding_cannot_cross());
    // A client without TLS takes the mere offer for an attack.
    output.to_client += backend::offer_scram(false);
    return Need::kClientMessage;
  }
  output.to_client += encode(request);
  const bool needs_answer =
      request.request != AuthRequest::kOk && request.request != AuthRequest::kSaslFinal;
  return needs_answer ? Need::kClientMessage : Need::kServerMessage;
}

Need RelayedLogin::on_client_message(const protocol::Message& message, LoginOutput& output) {
  if (message.type() != frontend::kPassword) {
    return output.fail(Diagnostic::fatal("08P01", "pgtether: expected a password response"));
  }
  if (std::exchange(awaits_mechanism_, false) && !situation_.same_certificate) {
    const auto response = frontend::decode_sasl_initial_response(message.body());
    if (response && response->mechanism == protocol::kScramPlus) {
      return output.fail(binding_cannot_cross());
    }
  }
  output.to_server += message.bytes();
  return Need::kServerMessage;
}

}  // namespace pgtether::session
