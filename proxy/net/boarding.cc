#include "proxy/net/boarding.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "proxy/net/audit_brake.h"
#include "proxy/net/random.h"
#include "proxy/net/tether.h"
#include "proxy/net/witness.h"
#include "rules/cost_constants.h"

namespace pgtether::net {
namespace {

using protocol::Diagnostic;
using protocol::Parameters;

std::uint64_t random_number() {
  std::uint64_t number = 0;
  std::memcpy(&number, random_bytes(sizeof(number)).data(), sizeof(number));
  return number;
}

// The server reads only the last `options`, so the profile's go in front of those.
void add_options(Parameters& parameters, const std::string& options) {
  const auto last = std::ranges::find(parameters.rbegin(), parameters.rend(), "options",
                                      &Parameters::value_type::first);
  if (last == parameters.rend()) {
    parameters.emplace_back("options", options);
  } else {
    last->second = options + " " + last->second;
  }
}

// A parameter of its own beats whatever `options` says.
void overrule(Parameters& parameters, const Settings& values) {
  for (const auto& value : values) {
    std::erase_if(parameters, [&](const auto& parameter) {
      return absl::AsciiStrToLower(parameter.first) == value.first;
    });
    parameters.push_back(value);
  }
}

Refusal check_pinned(const Parameters& requested, const Policy& policy, const Settings& pinned) {
  for (const auto& setting : requested) {
    if (policy.enforced() && would_move_max_cost(policy, setting.first)) {
      return Diagnostic::fatal(
          "42501", fmt::format("pgtether: {} scales the estimate that max_cost limits; connect "
                               "without setting it",
                               setting.first));
    }
    if (std::ranges::count(policy.pinned_settings, setting.first) == 0) continue;
    if (std::ranges::count(pinned, setting) > 0) continue;
    return Diagnostic::fatal(
        "42501",
        fmt::format("pgtether: {} is pinned for this principal; connect without setting it",
                    setting.first));
  }
  return std::nullopt;
}

bool blames_connection_check(const Diagnostic& error) {
  return error.message().find(ManagedSettings::kConnectionCheck) != std::string_view::npos;
}

}  // namespace

Async<Refusal> Boarding::with_credentials() {
  Refusal refusal = prepare();
  if (!refusal) refusal = open_account();
  if (!refusal && !take_from_pool()) refusal = co_await log_in_with_credentials();
  if (!refusal) complete();
  co_return refusal;
}

// The account comes last, so that only those who have logged in count against a principal.
Async<Refusal> Boarding::by_relay(Respondent& client) {
  Refusal refusal = prepare();
  if (!refusal) refusal = co_await log_in(&client);
  if (!refusal) refusal = open_account();
  if (!refusal) complete();
  co_return refusal;
}

Refusal Boarding::prepare() {
  const Grant& grant = berth.grant;
  if (Refusal refusal = grant.refusal()) return refusal;
  berth.route = grant.route();
  const std::shared_ptr<const Policy> policy = grant.holder().policy;
  const Settings pinned = grant.pinned();
  Parameters requested = protocol::requested_settings(asked_.parameters);
  Refusal refusal = check_pinned(requested, *policy, pinned);

  if (const std::string& options = berth.route->profile.options; !options.empty()) {
    add_options(asked_.parameters, options);
    requested = protocol::requested_settings(asked_.parameters);
  }
  const bool behind_pooler = grant.config().upstream_pooling == UpstreamPooling::kSession;
  setup = {.policy = policy,
           .managed = ManagedSettings(*policy, requested),
           .pinned = pinned,
           .injection = behind_pooler ? session::Injection::kBySet : session::Injection::kAtStartup,
           .database = *grant.database(),
           .max_message_size = grant.config().max_message_size,
           .trace_seed = random_number(),
           .detail = detail_wanted(berth.worker.commons())};
  // A pooler's server connection has served other clients.
  if (behind_pooler) setup->counter_baseline.status = session::CounterBaseline::Status::kUnknown;
  return refusal;
}

Refusal Boarding::open_account() {
  const auto wake = [&worker = berth.worker, id = berth.id] {
    worker.visit(id, &Tether::on_progress);
  };
  const Commons& commons = berth.worker.commons();
  if (Refusal refusal = check_audit_room(commons)) return refusal;
  auto account = commons.ledger->connect(berth.grant.holder(), wake);
  if (const auto* violation = std::get_if<Violation>(&account)) {
    const std::string trace_id = session::trace_id(setup->trace_seed, 0);
    record_violation(berth.worker, berth.grant.principal(), berth.grant.holder(), *violation,
                     trace_id);
    return session::to_diagnostic(*violation, setup->policy->name, trace_id).make_fatal();
  }
  berth.account =
      with_audit_brake(commons, std::get<std::unique_ptr<SessionAccount>>(std::move(account)));
  return std::nullopt;
}

// An idle connection would stand in the way of DROP DATABASE, so only the profile's own database
// is pooled.
bool Boarding::take_from_pool() {
  const Grant& grant = berth.grant;
  Route& route = *berth.route;
  if (grant.database() != route.profile.database || grant.config().pool_size == 0) return false;
  setup->pooled = true;
  berth.pool_key = std::make_unique<Pool::Key>(
      Pool::Key{grant.principal()->name, encode(asked_), setup->managed.budgets()});

  std::optional<Pool::Connection> connection =
      route.pool.take(berth.worker.loop(), *berth.pool_key);
  if (!connection) return false;
  berth.link = std::move(connection->link);
  setup->managed = connection->managed;
  setup->parameters = std::move(connection->parameters);
  setup->counter_baseline = std::move(connection->counter_baseline);
  setup->injection = session::Injection::kProven;
  return true;
}

protocol::Startup Boarding::make_startup(bool can_try_again) {
  protocol::Startup startup{
      .version = std::min(asked_.version, protocol::kVersion32),
      .user = berth.grant.has_secret() ? berth.route->profile.user : asked_.user,
      .database = *berth.grant.database(),
      .parameters = asked_.parameters};

  if (setup->policy->enforced()) {
    Support support = berth.route->connection_check;
    if (support == Support::kUnknown && can_try_again &&
        setup->injection == session::Injection::kAtStartup) {
      support = Support::kYes;
    }
    setup->try_connection_check = support == Support::kUnknown;
    if (support == Support::kYes) setup->managed.add_connection_check();
  }
  if (setup->injection == session::Injection::kAtStartup) {
    overrule(startup.parameters, setup->managed.inject());
    overrule(startup.parameters, setup->pinned);
  }
  return startup;
}

// A setting that is in the start-up packet survives each reset for the pool, so it is worth a try.
Async<Refusal> Boarding::log_in_with_credentials() {
  const ManagedSettings without_check = setup->managed;
  const Refusal refusal = co_await log_in(nullptr);
  if (!refusal || !blames_connection_check(*refusal)) co_return refusal;
  berth.route->connection_check = Support::kNo;
  setup->managed = without_check;
  co_return co_await log_in(nullptr);
}

Async<Refusal> Boarding::log_in(Respondent* client) {
  // A client that has logged in to the proxy has settled its version with the proxy.
  session::Negotiation negotiation(asked_);
  if (client == nullptr) negotiation.waive();

  UpstreamLogin login(berth.worker.loop(), *berth.route, make_startup(client == nullptr),
                      negotiation, client);
  Refusal refusal = co_await login.run();
  to_client += login.output.to_client;
  berth.link = std::move(login.link);
  setup->parameters = std::move(login.parameters);
  if (client != nullptr) asked_.version = login.negotiation.version();
  co_return refusal;
}

void Boarding::complete() {
  // The server's own key would let a client cancel behind the proxy's back, and would outlast the
  // client on a pooled connection.
  if (const auto& key = berth.link.backend.key) {
    setup->client_key = {key->pid, random_bytes(asked_.version >= protocol::kVersion32 ? 32 : 4)};
  }
  // From another database, this session could drop or copy the pooled one.
  if (berth.grant.database() != berth.route->profile.database &&
      setup->policy->access >= Access::kSchema) {
    berth.pool_suspension = berth.route->pool.suspend();
  }
}

}  // namespace pgtether::net
