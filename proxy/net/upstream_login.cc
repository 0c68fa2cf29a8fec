#include "proxy/net/upstream_login.h"

#include <fmt/format.h>

#include <utility>

#include "proxy/net/random.h"

namespace pgtether::net {

using protocol::Diagnostic;
using session::Need;

std::string new_nonce() { return protocol::to_base64(random_bytes(18)); }

UpstreamLogin::UpstreamLogin(Loop& loop, Route& route, protocol::Startup startup,
                             session::Negotiation initial, Respondent* respondent)
    : negotiation(std::move(initial)),
      loop_(loop),
      route_(route),
      startup_(std::move(startup)),
      respondent_(respondent) {}

Async<Refusal> UpstreamLogin::run() {
  const SslMode mode = route_.may_use_tls() ? route_.profile.tls.mode : SslMode::kDisable;
  if (mode >= SslMode::kRequire) {
    co_await attempt(Encryption::kRequired);
  } else {
    co_await attempt(mode == SslMode::kPrefer ? Encryption::kIfOffered : Encryption::kNone);
  }

  if (worth_another_way_ && mode == SslMode::kPrefer && link.backend.uses_tls) {
    co_await attempt(Encryption::kNone);
  } else if (worth_another_way_ && mode == SslMode::kAllow) {
    co_await attempt(Encryption::kIfOffered);
  }

  // The client's own password was right, so the server's words alone would mislead it.
  if (respondent_ == nullptr && output.error && output.error->sqlstate().starts_with("28") &&
      !output.error->message().starts_with("pgtether: ")) {
    output.error = Diagnostic::fatal(
        "28000", fmt::format("pgtether: cannot log in to the upstream with the credentials of "
                             "profile {}: {}",
                             route_.profile.name, output.error->message()));
  }
  co_return output.error;
}

Task UpstreamLogin::attempt(Encryption encryption) {
  output = {};
  absl::Status status = co_await dial(loop_, route_, encryption, link);
  worth_another_way_ = absl::IsPermissionDenied(status);
  if (!status.ok()) co_return fail_to_connect(status);

  const auto authenticator = make_authenticator();
  session::ServerLogin login(startup_, *authenticator, negotiation, output);
  status = co_await converse(login);
  if (!status.ok() && !output.error) co_return fail_to_connect(status);
  worth_another_way_ =
      output.error && output.error->sqlstate() == "28000" && !login.has_begun_authentication();

  session::ServerGreeting greeting = login.take_greeting();
  parameters = std::move(greeting.parameters);
  link.backend.key = std::move(greeting.key);
  link.backend.logged_in = now();
}

Async<absl::Status> UpstreamLogin::converse(session::ServerLogin& login) {
  for (Need need = Need::kServerMessage; need != Need::kNothing;) {
    if (need == Need::kClientMessage) {
      std::string challenge = std::exchange(output.to_client, "");
      const auto answer = co_await respondent_->ask(std::move(challenge));
      need = answer.ok() ? login.on_client_message(*answer)
                         : output.fail(bad_login_message(answer.status()));
      continue;
    }
    std::string request = std::exchange(output.to_server, "");
    // If this fails, the server may still have said why.
    [[maybe_unused]] const absl::Status sent = co_await link.peer.send(std::move(request));
    const auto reply = co_await link.peer.next_message();
    if (!reply.ok()) co_return reply.status();
    need = login.on_server_message(*reply);
    if (output.to_client.size() > megabytes(1).value) {
      co_return absl::ResourceExhaustedError("it sent over 1MB of notices at login");
    }
  }
  co_return absl::OkStatus();
}

std::unique_ptr<session::Authenticator> UpstreamLogin::make_authenticator() {
  const Stream& server = link.peer.stream;
  if (respondent_ != nullptr) {
    return std::make_unique<session::RelayedLogin>(respondent_->situation(server));
  }
  return std::make_unique<session::OwnLogin>(route_.credentials, new_nonce(), server.binding(),
                                             route_.profile.tls.require_channel_binding);
}

void UpstreamLogin::fail_to_connect(const absl::Status& cause) {
  output.fail(Diagnostic::fatal(
      "08001", fmt::format("pgtether: cannot connect to the upstream at {}: {}",
                           to_string(route_.profile.endpoint), std::string(cause.message()))));
}

Diagnostic bad_login_message(const absl::Status& cause) {
  return Diagnostic::fatal(absl::IsCancelled(cause) ? kClientLeft : "08P01",
                           "pgtether: " + std::string(cause.message()));
}

}  // namespace pgtether::net
