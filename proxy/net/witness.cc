#include "proxy/net/witness.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <utility>

#include "proxy/net/audit_brake.h"
#include "proxy/net/log.h"
#include "proxy/observe/audit_log.h"
#include "proxy/session/intervention.h"
#include "proxy/session/session_state.h"

namespace pgtether::net {

using observe::Fields;
using session::Detail;

Detail detail_wanted(const Commons& commons) {
  if (commons.audit && commons.audit->with_literals()) return Detail::kWithArguments;
  return commons.audit || commons.serves_http ? Detail::kStatements : Detail::kNothing;
}

std::string session_name(std::uint64_t trace_seed) { return fmt::format("{:016x}", trace_seed); }

observe::Counts& counts_of(observe::Metrics& metrics, const Principal* principal) {
  return metrics
      .by_principal[principal != nullptr ? principal->name : std::string(observe::kUnlisted)];
}

Fields actor_of(const Grant& grant, const Policy& policy) {
  const Holder holder = grant.holder();
  Fields actor;
  actor.text("operation_id", grant.visitor().operation)
      .text("principal", holder.principal)
      .text("tenant", holder.tenant);
  if (!grant.refusal()) {
    actor.text("profile", grant.route()->profile.name).text("database", *grant.database());
  }
  actor.text("policy", policy.name).text("policy_version", policy.version);
  if (!policy.enforced()) actor.text("mode", "observe");
  return actor;
}

void record(Worker& worker, std::string_view event, Fields fields) {
  if (const auto& audit = worker.commons().audit) {
    audit->add({.event = event, .fields = std::move(fields)});
  }
}

void record_login(Worker& worker, const Caller& caller, const Boarding* boarding,
                  const Refusal& refusal) {
  const Grant* grant = boarding != nullptr ? &boarding->berth.grant : nullptr;
  observe::Counts& counts =
      counts_of(worker.metrics(), grant != nullptr ? grant->principal() : nullptr);
  ++(refusal ? counts.refused_logins : counts.logins);
  if (!worker.commons().audit) return;

  Fields fields;
  if (boarding != nullptr && boarding->setup) {
    const std::uint64_t seed = boarding->setup->trace_seed;
    fields.text("trace_id", session::trace_id(seed, 0)).text("session", session_name(seed));
  }
  if (grant != nullptr) {
    fields.append(actor_of(*grant, *grant->holder().policy)).text("user", grant->visitor().user);
  }
  fields.text("client", describe(caller)).text("outcome", refusal ? "refused" : "ok");
  if (refusal) fields.text("sqlstate", refusal->sqlstate()).text("message", refusal->message());
  const auto write = refusal ? record_attempt : record;
  write(worker, "login", std::move(fields));
}

void record_violation(Worker& worker, const Principal* principal, const Holder& holder,
                      const Violation& violation, std::string_view trace_id) {
  const bool enforced = session::is_enforced(violation, *holder.policy);
  const std::string_view message = observe::bare_message(violation);
  ++counts_of(worker.metrics(), principal).trips[{violation.code, enforced}];
  ++worker.metrics().history.at(now()).trips;
  worker.commons().scoreboard.add_trip({observe::WallClock::now(), violation.code, enforced,
                                        holder.principal, std::string(trace_id),
                                        std::string(message)});
  spdlog::warn("{} {} (principal {}, policy {}, trace {}): {}", enforced ? "trip" : "would trip",
               info(violation.code).name, printable(holder.principal),
               printable(holder.policy->name), trace_id, printable(message));
}

Witness::Witness(const Berth& berth, std::uint64_t trace_seed)
    : berth_(berth),
      trace_seed_(trace_seed),
      counts_(counts_of(berth.worker.metrics(), berth.grant.principal())) {}

void Witness::on_statement(const session::StatementText& text, session::StatementReport report,
                           const Policy& policy, Instant now) {
  if (report.is_statement) {
    counts_.add(report);
    ++berth_.worker.metrics().history.at(now).statements;
  }
  const auto& audit = berth_.worker.commons().audit;
  if (!audit) return;

  observe::Record entry{.event = report.is_statement ? "statement" : "refusal",
                        .actor = get_actor(policy)};
  entry.statement.emplace(text, std::move(report), trace_seed_);
  audit->add(std::move(entry));
}

void Witness::on_transaction(const session::TransactionReport& report, const Policy& policy) {
  if (report.outcome == session::TransactionOutcome::kCommitted)
    counts_.add_committed(report.effect);
  const auto& audit = berth_.worker.commons().audit;
  if (!audit || !report.has_pending_statements) return;

  observe::Record entry{.event = "transaction", .actor = get_actor(policy)};
  entry.fields.text("outcome", to_string(report.outcome));
  if (report.savepoint_statement != 0) {
    entry.fields.text("savepoint", session::trace_id(trace_seed_, report.savepoint_statement));
  }
  observe::add_effect(entry.fields, report.effect);
  audit->add(std::move(entry));
}

const std::shared_ptr<const Fields>& Witness::get_actor(const Policy& policy) {
  // A reload can change the tenant or the principal and leave the policy as it was.
  if (runtime_ != berth_.grant.runtime() || policy.version != policy_version_) {
    runtime_ = berth_.grant.runtime();
    policy_version_ = policy.version;
    actor_ = std::make_shared<const Fields>(
        Fields().text("session", session_name(trace_seed_)).append(actor_of(berth_.grant, policy)));
  }
  return actor_;
}

}  // namespace pgtether::net
