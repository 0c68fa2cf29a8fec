#include "proxy/net/reception.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <utility>
#include <variant>

#include "proxy/net/log.h"
#include "proxy/net/opening.h"
#include "proxy/net/tether.h"
#include "proxy/net/witness.h"
#include "proxy/session/login/client_login.h"

namespace pgtether::net {
namespace {

namespace backend = protocol::backend;
using protocol::Diagnostic;
using session::Need;

constexpr std::string_view kWrongPassword = "28P01";

}  // namespace

Reception::Reception(Worker& worker, Peer& client)
    : worker_(worker),
      client_(client),
      runtime_(worker.runtime()),
      caller_(client.stream.socket().caller()) {}

Async<Boarding*> Reception::run() {
  const Duration limit = runtime_->config().login_timeout;
  Loop& loop = worker_.loop();
  const Lobby::Seat seat = worker_.commons().lobby.enter(loop, turned_out_.callback());
  const std::optional<absl::Status> outcome =
      co_await unless(turned_out_, within(loop, limit, receive()));
  const absl::Status status = outcome ? *outcome : turn_out();
  if (absl::IsDeadlineExceeded(status) && boarding_) {
    refusal_ = Diagnostic::fatal(
        "08006", fmt::format("pgtether: the client or the upstream did not finish the login within "
                             "login_timeout ({})",
                             to_string(limit)));
  } else if (!status.ok()) {
    // Health checks and port scans end here.
    spdlog::log(absl::IsPermissionDenied(status) ? spdlog::level::info : spdlog::level::debug,
                "no login from {}: {}", describe(caller_), std::string(status.message()));
  }
  if (refusal_) log_refusal();
  // libpq hangs up when it is asked for a password that it has yet to prompt for.
  if (refusal_ ? refusal_->sqlstate() != kClientLeft : boarding_.has_value()) {
    record_login(worker_, caller_, boarding_ ? &*boarding_ : nullptr, refusal_);
  }
  co_return boarding_ && !refusal_ ? &*boarding_ : nullptr;
}

std::string Reception::last_words() const {
  return (boarding_ ? boarding_->to_client : "") + (refusal_ ? refusal_->as_error() : "");
}

Async<absl::Status> Reception::receive() {
  absl::StatusOr<protocol::Opening> opening =
      co_await read_opening(client_, runtime_->client_tls());
  if (!opening.ok()) co_return opening.status();

  if (const auto* cancel = std::get_if<protocol::CancelRequest>(&*opening)) {
    co_await pass_on_cancel(cancel->key);
  } else if (auto* startup = std::get_if<protocol::Startup>(&*opening)) {
    refusal_ = co_await log_in(std::move(*startup));
  } else {
    refusal_ = std::get<Diagnostic>(*opening);
  }
  co_return absl::OkStatus();
}

absl::Status Reception::turn_out() {
  // Its descriptor is needed, so the parting is not to wait for it to close.
  shutdown(client_.stream.socket().number(), SHUT_RD);
  if (boarding_) {
    refusal_ = Diagnostic::fatal(
        "53300", "pgtether: too many clients are logging in, and this one took longest; try again");
  }
  return absl::AbortedError("its place was needed");
}

// A client takes the closing of this connection to mean that its next statement is safe.
Task Reception::pass_on_cancel(const backend::CancelKey& key) {
  // The store has sent it to every replica by the time it answers, but they have yet to read it.
  constexpr std::chrono::milliseconds kTimeToReachReplicas{100};

  std::string text = CancelDirectory::text_of(key);
  Wakeup delivered;
  const Callback wake = [&home = worker_.loop(), call = delivered.callback()] { home.post(call); };
  if (const std::optional<SessionAddress> session = worker_.commons().cancels.find(text)) {
    session->worker->visit(session->id, &Tether::on_client_cancel);
    session->worker->loop().post(wake);
    co_await delivered;
  } else if (worker_.commons().ledger->broadcast_cancel(std::move(text), wake)) {
    co_await delivered;
    co_await sleep(worker_.loop(), kTimeToReachReplicas);
  }
}

Async<Refusal> Reception::log_in(protocol::Startup startup) {
  if (runtime_->config().tls.required() && caller_.address && client_.stream.tls() == nullptr) {
    co_return Diagnostic::fatal("28000", "pgtether: TLS is required; connect with sslmode=require");
  }
  const Visitor visitor{startup.user, startup.database, caller_.address};
  boarding_.emplace(worker_, Grant(runtime_, visitor), startup);

  Refusal refusal;
  if (boarding_->berth.grant.has_secret() || worker_.commons().options.secrets_only) {
    refusal = co_await prove_secret(startup);
    if (!refusal) refusal = co_await boarding_->with_credentials();
  } else {
    refusal = co_await relay_login();
  }
  if (refusal && refusal->sqlstate() == kWrongPassword) {
    worker_.commons().throttle.note_failure(visitor);
    // The server's error has more fields, which would tell its users from the proxy's.
    if (runtime_->has_secrets()) refusal = session::password_failed(visitor.user);
  }
  co_return refusal;
}

Async<Refusal> Reception::relay_login() {
  Lobby& lobby = worker_.commons().relay_lobby;
  while (!lobby.make_room()) co_await sleep(worker_.loop(), Lobby::kPause);
  const Lobby::Seat seat = lobby.enter(worker_.loop(), turned_out_.callback());
  co_return co_await boarding_->by_relay(*this);
}

Async<Refusal> Reception::prove_secret(const protocol::Startup& startup) {
  const Grant& grant = boarding_->berth.grant;
  const Principal* principal = grant.has_secret() ? grant.principal() : nullptr;
  session::LoginOutput output;
  session::Negotiation(startup).conclude(output);
  session::ClientLogin login(startup.user, runtime_->verifier(principal, startup.user), new_nonce(),
                             client_.stream.binding(), output);

  for (Need need = Need::kClientMessage; need != Need::kNothing;) {
    std::string challenge = std::exchange(output.to_client, "");
    const auto answer = co_await ask(std::move(challenge));
    need = answer.ok() ? login.on_client_message(*answer)
                       : output.fail(bad_login_message(answer.status()));
  }
  if (!output.error) {
    boarding_->to_client =
        output.to_client + encode(backend::Authentication{backend::AuthRequest::kOk});
  }
  co_return output.error;
}

Async<absl::StatusOr<protocol::Message>> Reception::ask(std::string challenge) {
  const absl::Status sent = co_await client_.send(std::move(challenge));
  if (!sent.ok()) co_return sent;
  absl::StatusOr<protocol::Message> answer = co_await client_.next_message();
  if (answer.ok()) {
    co_await worker_.commons().throttle.wait_turn(worker_.loop(), boarding_->berth.grant.visitor());
  }
  co_return answer;
}

session::RelayedLogin::Situation Reception::situation(const Stream& server) {
  const bool uses_tls = client_.stream.tls() != nullptr;
  return {.needs_challenge_because = needs_challenge_because(),
          .client_uses_tls = uses_tls,
          .client_was_offered_tls = runtime_->client_tls() != nullptr && caller_.address,
          .same_certificate = uses_tls && client_.stream.binding() == server.binding()};
}

std::string Reception::needs_challenge_because() const {
  const Profile& profile = boarding_->berth.route->profile;
  if (runtime_->config().allow_unchallenged || caller_.is_own_user) return "";
  if (!caller_.on_this_machine) return "this client is on another machine";
  if (profile.endpoint.is_unix()) return "this client is not known to be the proxy's own OS user";
  if (!profile.tls.cert.empty()) return "it may have trusted the proxy's own certificate";
  return "";
}

void Reception::log_refusal() const {
  const std::string user = boarding_ ? boarding_->berth.grant.visitor().user : "";
  spdlog::log(refusal_->sqlstate() == kClientLeft ? spdlog::level::debug : spdlog::level::warn,
              "login of \"{}\" from {} failed: {}", printable(user), describe(caller_),
              printable(refusal_->message()));
}

}  // namespace pgtether::net
