// The document behind `pgtether status` and the status page.

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>

#include "proxy/net/or_null.h"
#include "proxy/net/survey.h"
#include "proxy/observe/audit_log.h"

namespace pgtether::net {
namespace {

using Json = nlohmann::ordered_json;

std::uint64_t amount(std::uint64_t count) { return count; }
std::uint64_t amount(Rows rows) { return rows.value; }
std::uint64_t amount(Bytes size) { return size.value; }
std::uint64_t amount(Duration time) {
  return static_cast<std::uint64_t>(std::max(time, Duration::zero()).count());
}
Duration rounded(Instant::duration time) { return std::chrono::round<Duration>(time); }

template <typename T>
Json use_of(T used, const Limit<T>& limit) {
  return {{"used", amount(used)}, {"limit", limit ? Json(amount(*limit)) : Json()}};
}

std::string_view state_of(const SessionSighting& session) {
  if (session.statement) return session.statement->queued ? "queued" : "running";
  return session.in_transaction_for ? "idle in transaction" : "idle";
}

Json session_json(const SessionSighting& session) {
  const Policy& policy = *session.holder.policy;
  Json json = {{"session", session.name},
               {"principal", session.holder.principal},
               {"database", session.database},
               {"policy", policy.name},
               {"operation_id", or_null(session.operation)},
               {"state", state_of(session)},
               {"transaction_ms", nullptr},
               {"statement", nullptr}};
  if (session.in_transaction_for) {
    json["transaction_ms"] =
        use_of(rounded(*session.in_transaction_for), policy.transaction_timeout);
  }
  if (const auto& statement = session.statement) {
    const auto& timeout = statement->queued ? policy.queue_timeout : policy.statement_timeout;
    json["statement"] = {{"trace_id", statement->trace_id},
                         {"sql", statement->sql},
                         {"time_ms", use_of(rounded(statement->elapsed), timeout)},
                         {"rows", use_of(statement->used.rows, statement->max_rows)},
                         {"bytes", use_of(statement->used.bytes, policy.max_bytes)}};
  }
  return json;
}

Json quotas_json(Ledger& ledger, const Holder& holder) {
  Json quotas = Json::array();
  for (const QuotaUse& use : ledger.quota_use(holder)) {
    const auto add = [&](std::string_view resource, std::uint64_t used, const auto& limit) {
      if (!limit) return;
      quotas.push_back(
          {{"resource", resource},
           {"per", to_string(use.quota.per)},
           {"scope", use.quota.scope == Quota::Scope::kTenant ? "tenant" : "principal"},
           {"used", used},
           {"limit", amount(*limit)},
           {"left", amount(*limit) - std::min(used, amount(*limit))},
           {"resets_in_ms", amount(rounded(use.window_end - observe::WallClock::now()))}});
    };
    add("statements", use.used.statements, use.quota.statements);
    add("rows", use.used.rows, use.quota.rows);
    add("bytes", use.used.bytes, use.quota.bytes);
    add("time_ms", use.used.time_us / 1000, use.quota.time);
  }
  return quotas;
}

// Those that are configured, connected or paused.
Json principals_json(Worker& home, const Survey& survey, const Pauses::State& pauses) {
  struct Entry {
    Holder holder;
    std::uint64_t sessions = 0;
    std::uint64_t running = 0;
  };
  const Config& config = home.runtime()->config();
  std::map<std::string, Entry> entries;
  for (const Principal& principal : config.principals) {
    entries[principal.name].holder = {principal.name, principal.tenant, principal.policy};
  }
  for (const std::string& name : pauses.principals) {
    entries.emplace(name, Entry{{name, "", config.policies.at("default")}});
  }
  for (const SessionSighting& session : survey.sessions) {
    Entry& entry = entries.emplace(session.holder.principal, Entry{session.holder}).first->second;
    ++entry.sessions;
    if (state_of(session) == "running") ++entry.running;
  }

  Json principals = Json::array();
  for (const auto& [name, entry] : entries) {
    const Policy& policy = *entry.holder.policy;
    principals.push_back({{"name", name},
                          {"tenant", or_null(entry.holder.tenant)},
                          {"policy", policy.name},
                          {"access", to_string(policy.access)},
                          {"paused", pauses.covers(name)},
                          {"sessions", use_of(entry.sessions, policy.max_connections)},
                          {"running", use_of(entry.running, policy.max_concurrent)},
                          {"quotas", quotas_json(*home.commons().ledger, entry.holder)}});
  }
  return principals;
}

Json trips_json(const Scoreboard& scoreboard) {
  Json trips = Json::array();
  for (const Scoreboard::Trip& trip : scoreboard.recent_trips()) {
    trips.push_back({{"time", observe::timestamp(trip.time)},
                     {"principal", trip.principal},
                     {"code", info(trip.code).name},
                     {"enforced", trip.enforced},
                     {"trace_id", trip.trace_id},
                     {"message", trip.message}});
  }
  return trips;
}

Json history_json(observe::History& history) {
  using observe::History;
  Json json = {{"step_s", History::kStep.count()}};
  const Instant present = now();
  for (std::int64_t back = History::kSteps - 1; back >= 0; --back) {
    const History::Step& step = history.at(present - back * History::kStep);
    json["statements"].push_back(step.statements);
    json["trips"].push_back(step.trips);
  }
  return json;
}

Json audit_json(const observe::AuditLog* audit) {
  if (audit == nullptr) return nullptr;
  const observe::AuditHealth health = audit->health();
  return {{"written", health.written}, {"lost", health.lost}, {"fault", or_null(health.fault)}};
}

}  // namespace

std::string status_json(Worker& home, Survey survey) {
  // The statement that has run longest comes first.
  std::ranges::sort(survey.sessions, std::greater(), [](const SessionSighting& session) {
    return std::tuple(session.statement ? std::optional(session.statement->elapsed) : std::nullopt,
                      session.in_transaction_for, session.name);
  });
  Json sessions = Json::array();
  for (const SessionSighting& session : survey.sessions) sessions.push_back(session_json(session));

  const Commons& commons = home.commons();
  const Pauses::State pauses = commons.pauses.state();
  const Json status = {{"version", PGTETHER_VERSION},
                       {"environment", home.runtime()->config().environment},
                       {"all_paused", pauses.everyone},
                       {"audit", audit_json(commons.audit.get())},
                       {"sessions", std::move(sessions)},
                       {"principals", principals_json(home, survey, pauses)},
                       {"trips", trips_json(commons.scoreboard)},
                       {"history", history_json(survey.metrics.history)}};
  return status.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace pgtether::net
