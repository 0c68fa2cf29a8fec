#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "protocol/scram.h"
#include "proxy/session/login/authenticator.h"

namespace pgtether::session {

// A profile's user and password, shared by all workers.
class Credentials {
 public:
  Credentials(std::string user, std::string password)
      : user_(std::move(user)), password_(std::move(password)) {}

  [[nodiscard]] const std::string& user() const { return user_; }
  [[nodiscard]] const std::string& password() const { return password_; }
  // The salt changes only with the password, so the last keys are kept.
  protocol::ScramKeys keys(const protocol::ScramSalt& salt);

 private:
  std::string user_;
  std::string password_;
  std::mutex mutex_;
  protocol::ScramSalt salt_;
  protocol::ScramKeys keys_;
};

// Logs in to the server with a profile's credentials.
class OwnLogin : public Authenticator {
 public:
  // `binding` is the hash of the server's certificate, and empty without TLS.
  OwnLogin(Credentials& credentials, std::string nonce, std::string binding, bool must_bind)
      : credentials_(credentials),
        nonce_(std::move(nonce)),
        binding_(std::move(binding)),
        must_bind_(must_bind) {}

  Need on_request(protocol::backend::Authentication request, LoginOutput& output) override;

 private:
  Need on_scram(protocol::backend::Authentication request, LoginOutput& output);

  Credentials& credentials_;
  std::string nonce_;
  std::string binding_;
  bool must_bind_;
  std::optional<protocol::ScramClient> scram_;
  // Once SCRAM has begun, the only request that may come next.
  protocol::backend::AuthRequest next_step_{};
};

}  // namespace pgtether::session
