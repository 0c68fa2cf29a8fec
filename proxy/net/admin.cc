#include "proxy/net/admin.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "protocol/passwords.h"
#include "protocol/scram.h"
#include "proxy/net/audit_brake.h"
#include "proxy/net/http.h"
#include "proxy/net/log.h"
#include "proxy/net/router.h"
#include "proxy/net/tether.h"
#include "proxy/net/witness.h"

namespace pgtether::net {
namespace {

constexpr auto kActions = std::to_array<std::string_view>({"status", "kill", "pause", "resume"});

// What an action is aimed at: a statement, a session, a principal, or all.
struct Target {
  std::string kind;
  std::string name;
};

// What came of it, in words for the operator.
struct Result {
  int status = 200;
  std::string message;
};

// The one check in front of every action.
Async<std::optional<HttpResponse>> authorize(Worker& home, const HttpExchange& exchange) {
  // No user's name has a NUL, so a client that fails to log in does not keep an operator waiting.
  const Visitor visitor{.user = std::string("\0admin", 6), .address = exchange.caller().address};
  Throttle& throttle = home.commons().throttle;
  co_await throttle.wait_turn(home.loop(), visitor);

  const std::string& token = home.runtime()->config().admin_token;
  if (token.empty()) co_return http_error(403, "the proxy has no admin_token; set one and reload");
  if (protocol::same_secret(protocol::sha256(exchange.bearer_token()), protocol::sha256(token))) {
    co_return std::nullopt;
  }
  throttle.note_failure(visitor);
  HttpResponse refusal = http_error(401, "this is not the admin token");
  refusal.headers.emplace_back("WWW-Authenticate", "Bearer");
  co_return refusal;
}

std::optional<Target> read_target(std::string_view action, const std::string& body) {
  const auto json = nlohmann::json::parse(body, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || json.size() != 1) return std::nullopt;
  const std::string& kind = json.begin().key();
  const nlohmann::json& value = json.front();
  if (kind == "all" && value == true && action != "kill") return Target{kind};
  const bool fits =
      kind == "principal" || (action == "kill" && (kind == "statement" || kind == "session"));
  if (!fits || !value.is_string() || value.get<std::string>().empty()) return std::nullopt;
  return Target{kind, value.get<std::string>()};
}

bool kill_if_meant(Tether& tether, const Target& target) {
  const session::Session& session = tether.session();
  const std::uint64_t seed = session.setup().trace_seed;
  if (session.ended()) return false;
  if (target.kind == "statement") {
    const std::optional<session::Progress> progress = session.progress();
    if (!progress || session::trace_id(seed, progress->number) != target.name) return false;
    tether.kill_statement();
    return true;
  }
  const bool by_session = target.kind == "session";
  if (target.name != (by_session ? session_name(seed) : tether.grant().holder().principal)) {
    return false;
  }
  tether.kill();
  return true;
}

Async<Result> kill(Worker& home, const Workers& workers, const Target& target) {
  const auto count = std::make_shared<std::size_t>();
  const auto strike = [count, target](Worker& worker) {
    for (const auto& [id, tether] : worker.sessions()) {
      if (kill_if_meant(*tether, target)) ++*count;
    }
  };
  if (target.kind == "principal") home.commons().kills.note(target.name, now());
  co_await on_each(home, workers, strike);

  Result result{.status = *count > 0 ? 200 : 404};
  if (target.kind == "statement") {
    result.message = *count > 0 ? "canceled the statement" : "no running statement has this id";
  } else if (*count > 0) {
    result.message = fmt::format("ended {} session{}", *count, *count == 1 ? "" : "s");
  } else {
    result.message =
        fmt::format("no session has this {}", target.kind == "session" ? "id" : "principal");
  }
  co_return result;
}

// It holds on every worker by the time that it answers.
Async<Result> set_paused(Worker& home, const Workers& workers, const Target& target, bool paused) {
  Pauses& pauses = home.commons().pauses;
  Pauses::State state = pauses.state();
  Result result{.message = fmt::format("{} {}", paused ? "paused" : "resumed",
                                       target.name.empty() ? "everyone" : target.name)};
  if (target.kind == "all") {
    state.everyone = paused;
    if (!paused) state.principals.clear();
  } else if (paused) {
    state.principals.insert(target.name);
    const auto& known = home.runtime()->config().principals;
    if (std::ranges::count(known, target.name, &Principal::name) == 0) {
      result.message += ", as a database user, since the configuration has no such principal";
    }
  } else if (state.everyone) {
    result = {409, "everyone is paused, so resume all"};
  } else if (state.principals.erase(target.name) == 0) {
    result = {404, "this principal is not paused"};
  }
  pauses.set(std::move(state));
  const auto review = [](Worker& worker) { worker.review_sessions(); };
  co_await on_each(home, workers, review);
  co_return result;
}

void record_action(Worker& home, const HttpExchange& exchange, std::string_view action,
                   const Target& target, std::string_view outcome, const std::string& message) {
  const std::string client = describe(exchange.caller());
  spdlog::warn("admin {} from {}: {}", action, client, printable(message));
  const auto write = outcome == "refused" ? record_attempt : record;
  write(home, "admin",
        observe::Fields()
            .text("action", action)
            .text("target", target.kind)
            .text("name", target.name)
            .text("client", client)
            .text("outcome", outcome)
            .text("message", message));
}

}  // namespace

absl::Status check_admin_token(const Config& config) {
  const std::string& token = config.admin_token;
  if (token.empty()) return absl::OkStatus();
  for (const Principal& principal : config.principals) {
    const auto verifier = protocol::ScramVerifier::parse(principal.secret);
    const bool same =
        verifier ? protocol::ScramVerifier::derive(token, verifier->salt).stored_key ==
                       verifier->stored_key
                 : token == principal.secret || token == principal.name + ':' + principal.secret;
    if (!same) continue;
    return absl::InvalidArgumentError(fmt::format(
        "admin_token: is the secret of principal \"{}\"; choose another", principal.name));
  }
  return absl::OkStatus();
}

Async<HttpResponse> administer(Worker& home, const Workers& workers, HttpExchange& exchange) {
  const HttpRequest& request = exchange.request();
  const auto* known = std::ranges::find(kActions, request.path.substr(sizeof("/admin/") - 1));
  if (known == kActions.end()) co_return http_error(404, "there is no such admin action");
  const std::string_view action = *known;
  std::optional<HttpResponse> refusal = co_await authorize(home, exchange);
  if (refusal) {
    record_action(home, exchange, action, Target(), "refused", "no valid admin token");
    co_return *std::move(refusal);
  }

  const std::string method = action == "status" ? "GET" : "POST";
  if (request.method != method) co_return wrong_method(method);
  if (action == "status") {
    Survey survey = co_await take_survey(home, workers, Depth::kSessions);
    co_return HttpResponse{200, "application/json", status_json(home, std::move(survey))};
  }

  refusal = co_await exchange.read_body(kilobytes(1));
  if (refusal) co_return *std::move(refusal);
  const std::optional<Target> target = read_target(action, request.body);
  if (!target) {
    co_return http_error(400, action == "kill"
                                  ? "send a JSON object with a statement, a session or a principal"
                                  : R"(send {"principal": NAME} or {"all": true})");
  }
  Result result;
  if (action == "kill") {
    result = co_await kill(home, workers, *target);
  } else {
    result = co_await set_paused(home, workers, *target, action == "pause");
  }
  const bool done = result.status == 200;
  record_action(home, exchange, action, *target, done ? "ok" : "error", result.message);
  co_return done ? plain_text(result.message) : http_error(result.status, result.message);
}

}  // namespace pgtether::net
