#include "proxy/session/login/own_login.h"

#include <fmt/format.h>

#include "protocol/frontend.h"

namespace pgtether::session {
namespace {

namespace backend = protocol::backend;
namespace frontend = protocol::frontend;
using backend::AuthRequest;

Need give_up(LoginOutput& output, std::string_view cause) {
  return output.fail(protocol::Diagnostic::fatal(
      "28000", fmt::format("pgtether: cannot log in to the upstream: {}", cause)));
}

}  // namespace

protocol::ScramKeys Credentials::keys(const protocol::ScramSalt& salt) {
  const std::scoped_lock lock(mutex_);
  if (salt != salt_) {
    keys_ = protocol::ScramKeys::derive(password_, salt);
    salt_ = salt;
  }
  return keys_;
}

Need OwnLogin::on_request(backend::Authentication request, LoginOutput& output) {
  if (scram_) return on_scram(request, output);

  const bool offers_binding =
      request.request == AuthRequest::kSasl && backend::offers(request.data, protocol::kScramPlus);
  if (must_bind_ && (!offers_binding || binding_.empty())) {
    return give_up(output, "channel_binding=require, but the server does not offer it");
  }
  if (request.request == AuthRequest::kOk) return Need::kServerMessage;
  if (credentials_.password().empty()) {
    return give_up(output, "it asks for a password, and the profile has none");
  }

  if (request.request == AuthRequest::kCleartextPassword) {
    output.to_server += frontend::password(credentials_.password());
  } else if (request.request == AuthRequest::kMd5Password) {
    output.to_server += frontend::password(
        protocol::md5_response(credentials_.user(), credentials_.password(), request.data));
  } else if (request.request == AuthRequest::kSasl &&
             backend::offers(request.data, protocol::kScram)) {
    scram_.emplace(nonce_, binding_, offers_binding);
    next_step_ = AuthRequest::kSaslContinue;
    output.to_server += encode(frontend::SaslInitialResponse{scram_->mechanism(), scram_->first()});
  } else {
    return output.fail(unsupported_authentication());
  }
  return Need::kServerMessage;
}

Need OwnLogin::on_scram(backend::Authentication request, LoginOutput& output) {
  if (request.request != next_step_) return give_up(output, "it broke off the SCRAM exchange");

  if (request.request == AuthRequest::kSaslContinue) {
    const auto salt = scram_->read_challenge(request.data);
    if (!salt) {
      return give_up(output, fmt::format("its SCRAM challenge is malformed, or asks for more than "
                                         "{} iterations",
                                         protocol::kMaxScramIterations));
    }
    output.to_server += frontend::sasl_response(scram_->prove(credentials_.keys(*salt)));
    next_step_ = AuthRequest::kSaslFinal;
  } else if (request.request == AuthRequest::kSaslFinal) {
    if (!scram_->verify(request.data)) return give_up(output, "it does not know the password");
    next_step_ = AuthRequest::kOk;
  }
  return Need::kServerMessage;
}

}  // namespace pgtether::session
