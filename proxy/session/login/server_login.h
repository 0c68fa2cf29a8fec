#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/backend.h"
#include "protocol/startup.h"
#include "proxy/session/login/authenticator.h"
#include "proxy/session/server_parameters.h"

namespace pgtether::session {

// Tells a client, at most once, that it gets less of the protocol than it asked for.
class Negotiation {
 public:
  explicit Negotiation(const protocol::Startup& asked)
      : asked_(asked.version), extensions_(asked.extensions) {}

  // The proxy takes up no extension, since it could not know what one does to the framing.
  [[nodiscard]] std::uint32_t version() const { return std::min(asked_, agreed_); }
  void lower_to(std::uint32_t version) { agreed_ = std::min(agreed_, version); }
  void conclude(LoginOutput& output);
  // For a login that no client follows.
  void waive() { concluded_ = true; }

 private:
  std::uint32_t asked_;
  std::uint32_t agreed_ = protocol::kVersion32;
  std::vector<std::string> extensions_;
  bool concluded_ = false;
};

// What the server has told by its first ReadyForQuery.
struct ServerGreeting {
  ServerParameters parameters;
  std::optional<protocol::backend::CancelKey> key;
};

// Follows the server from the start-up packet to its first ReadyForQuery.
class ServerLogin {
 public:
  ServerLogin(const protocol::Startup& startup, Authenticator& authenticator,
              Negotiation& negotiation, LoginOutput& output);

  Need on_server_message(const protocol::Message& message);
  Need on_client_message(const protocol::Message& message) {
    return authenticator_.on_client_message(message, output_);
  }

  // Until then the login can be tried again another way, without the client knowing.
  [[nodiscard]] bool has_begun_authentication() const { return stage_ != Stage::kSent; }
  ServerGreeting take_greeting() { return std::move(greeting_); }

 private:
  enum class Stage : std::uint8_t { kSent, kAuthenticating, kAuthenticated };

  Need on_authentication(std::string_view body);
  Need on_greeting(const protocol::Message& message);
  Need on_error(std::string_view body);
  Need out_of_turn();

  Authenticator& authenticator_;
  Negotiation& negotiation_;
  LoginOutput& output_;
  Stage stage_ = Stage::kSent;
  ServerGreeting greeting_;
};

}  // namespace pgtether::session
