#include "proxy/session/login/server_login.h"

#include <fmt/format.h>

#include <utility>

#include "proxy/session/settings.h"

namespace pgtether::session {

namespace backend = protocol::backend;

void Negotiation::conclude(LoginOutput& output) {
  if (std::exchange(concluded_, true) || (version() == asked_ && extensions_.empty())) return;
  output.to_client += backend::negotiate_protocol_version(version(), extensions_);
}

ServerLogin::ServerLogin(const protocol::Startup& startup, Authenticator& authenticator,
                         Negotiation& negotiation, LoginOutput& output)
    : authenticator_(authenticator), negotiation_(negotiation), output_(output) {
  output_.to_server = encode(startup);
}

Need ServerLogin::on_server_message(const protocol::Message& message) {
  switch (message.type()) {
    case backend::kErrorResponse:
      return on_error(message.body());
    case backend::kNoticeResponse:
      output_.to_client += message.bytes();
      return Need::kServerMessage;
    case backend::kNegotiateProtocolVersion:
      // Some servers give the minor version alone. It may come after the client has been told
      // another, but then changes nothing that the client sees but the length of its cancel key.
      negotiation_.lower_to(protocol::kVersion30 |
                            (protocol::Reader(message.body()).uint32() & 0xFFFFU));
      return Need::kServerMessage;
    case backend::kAuthentication:
      return stage_ == Stage::kAuthenticated ? out_of_turn() : on_authentication(message.body());
    default:
      return stage_ == Stage::kAuthenticated ? on_greeting(message) : out_of_turn();
  }
}

Need ServerLogin::on_authentication(std::string_view body) {
  const auto request = backend::decode_authentication(body);
  if (!request) return out_of_turn();
  stage_ = request->request == backend::AuthRequest::kOk ? Stage::kAuthenticated
                                                         : Stage::kAuthenticating;
  negotiation_.conclude(output_);
  return authenticator_.on_request(*request, output_);
}

Need ServerLogin::on_greeting(const protocol::Message& message) {
  if (message.type() == backend::kReadyForQuery) return Need::kNothing;
  if (message.type() == backend::kBackendKeyData) {
    greeting_.key = backend::decode_cancel_key(message.body());
    return greeting_.key ? Need::kServerMessage : out_of_turn();
  }
  const auto status = backend::decode_parameter_status(message.body());
  const bool stored = message.type() == backend::kParameterStatus && status &&
                      greeting_.parameters.set(status->name, status->value);
  return stored ? Need::kServerMessage : out_of_turn();
}

Need ServerLogin::on_error(std::string_view body) {
  auto error = protocol::Diagnostic::decode(body);
  // Each pooler has its own words for this, but they name the parameter.
  const std::string_view text = error.message();
  const bool refuses_parameter =
      (error.sqlstate() == "08P01" || error.sqlstate() == "0A000") &&
      std::ranges::any_of(ManagedSettings::kNames, [&](std::string_view name) {
        return text.find(name) != std::string_view::npos;
      });
  if (refuses_parameter) {
    error = upstream_lost_settings(fmt::format("refused a start-up parameter ({})", text));
  }
  return output_.fail(std::move(error));
}

Need ServerLogin::out_of_turn() {
  return output_.fail(protocol::Diagnostic::fatal(
      "08P01", "pgtether: the upstream does not log in as PostgreSQL does; check its address"));
}

}  // namespace pgtether::session
