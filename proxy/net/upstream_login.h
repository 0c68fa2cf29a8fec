#pragma once

#include <memory>
#include <string>

#include "protocol/startup.h"
#include "proxy/net/dial.h"
#include "proxy/net/grant.h"
#include "proxy/session/login/relayed_login.h"
#include "proxy/session/login/server_login.h"

namespace pgtether::net {

// A client that answers the server's challenges itself.
class Respondent {
 public:
  virtual ~Respondent() = default;

  virtual session::RelayedLogin::Situation situation(const Stream& server) = 0;
  // Sends `challenge`, and returns the client's next message.
  virtual Async<absl::StatusOr<protocol::Message>> ask(std::string challenge) = 0;
};

// Connects to a route's server and logs in, trying TLS and plain text in the order of its sslmode.
class UpstreamLogin {
 public:
  // Without a respondent it uses the profile's credentials.
  UpstreamLogin(Loop& loop, Route& route, protocol::Startup startup, session::Negotiation initial,
                Respondent* respondent = nullptr);

  Async<Refusal> run();

  // What it leaves. `output.to_client` has what the client has not been sent yet.
  ServerLink link;
  session::ServerParameters parameters;
  session::LoginOutput output;
  session::Negotiation negotiation;

 private:
  Task attempt(Encryption encryption);
  Async<absl::Status> converse(session::ServerLogin& login);
  std::unique_ptr<session::Authenticator> make_authenticator();
  void fail_to_connect(const absl::Status& cause);

  Loop& loop_;
  Route& route_;
  protocol::Startup startup_;
  Respondent* respondent_;
  // The last attempt failed in a way that the other kind of connection may not.
  bool worth_another_way_ = false;
};

std::string new_nonce();

// The SQLSTATE of a login that the client gave up, as psql does to ask for a password.
inline constexpr std::string_view kClientLeft = "08003";

// The error for a client whose next message could not be read.
protocol::Diagnostic bad_login_message(const absl::Status& cause);

}  // namespace pgtether::net
