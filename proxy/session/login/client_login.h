#pragma once

#include <string>
#include <string_view>

#include "protocol/scram.h"
#include "proxy/session/login/login.h"

namespace pgtether::session {

// Has a client prove, by SCRAM, that it holds a principal's secret. It stops short of
// AuthenticationOk.
class ClientLogin {
 public:
  // `binding` is the hash of the proxy's certificate, and empty without TLS.
  ClientLogin(std::string user, protocol::ScramVerifier verifier, std::string nonce,
              const std::string& binding, LoginOutput& output);

  Need on_client_message(const protocol::Message& message);

 private:
  Need on_mechanism(std::string_view body);
  Need on_first(std::string_view client_first);
  Need on_proof(std::string_view client_final);
  Need malformed();

  std::string user_;
  LoginOutput& output_;
  protocol::ScramServer scram_;
  std::string mechanism_;
  Need (ClientLogin::*next_step_)(std::string_view) = &ClientLogin::on_mechanism;
};

}  // namespace pgtether::session
