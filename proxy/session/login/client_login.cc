#include "proxy/session/login/client_login.h"

#include <utility>

#include "protocol/backend.h"
#include "protocol/frontend.h"

namespace pgtether::session {

namespace backend = protocol::backend;
namespace frontend = protocol::frontend;

ClientLogin::ClientLogin(std::string user, protocol::ScramVerifier verifier, std::string nonce,
                         const std::string& binding, LoginOutput& output)
    : user_(std::move(user)),
      output_(output),
      scram_(std::move(verifier), std::move(nonce), binding) {
  output_.to_client += backend::offer_scram(!binding.empty());
}

Need ClientLogin::on_client_message(const protocol::Message& message) {
  if (message.type() != frontend::kPassword) {
    return output_.fail(protocol::Diagnostic::fatal("08P01", "pgtether: expected a SASL response"));
  }
  return (this->*next_step_)(message.body());
}

Need ClientLogin::on_mechanism(std::string_view body) {
  const auto response = frontend::decode_sasl_initial_response(body);
  if (!response) return malformed();
  mechanism_ = response->mechanism;
  if (!response->data.empty()) return on_first(response->data);

  // A client may leave its first message out, and is then prompted for it.
  output_.to_client += encode(backend::Authentication{backend::AuthRequest::kSaslContinue});
  next_step_ = &ClientLogin::on_first;
  return Need::kClientMessage;
}

Need ClientLogin::on_first(std::string_view client_first) {
  const auto challenge = scram_.challenge(mechanism_, client_first);
  if (!challenge) return malformed();
  output_.to_client +=
      encode(backend::Authentication{backend::AuthRequest::kSaslContinue, *challenge});
  next_step_ = &ClientLogin::on_proof;
  return Need::kClientMessage;
}

Need ClientLogin::on_proof(std::string_view client_final) {
  const auto signature = scram_.confirm(client_final);
  if (!signature) return output_.fail(password_failed(user_));
  output_.to_client +=
      encode(backend::Authentication{backend::AuthRequest::kSaslFinal, *signature});
  return Need::kNothing;
}

Need ClientLogin::malformed() {
  return output_.fail(protocol::Diagnostic::fatal(
      "08P01", "pgtether: malformed SCRAM message, or channel binding negotiation error"));
}

}  // namespace pgtether::session
