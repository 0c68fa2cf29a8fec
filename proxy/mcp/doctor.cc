// doctor: finds out, from the server itself, whether all is as the configuration promises.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "config/address.h"
#include "config/least_privilege.h"
#include "proxy/mcp/approved_tools.h"
#include "proxy/mcp/tools.h"
#include "rules/writes/limits.h"

namespace pgtether::mcp {
namespace {

// A role has the powers of each that it can become by SET ROLE, whether or not it inherits them.
constexpr std::string_view kFindings = R"sql(
WITH selves AS (SELECT oid AS self FROM pg_catalog.pg_roles WHERE pg_has_role(oid, 'MEMBER'))
SELECT json_build_object(
  'version', current_setting('server_version'),
  'version_number', current_setting('server_version_num')::int,
  'standby', pg_is_in_recovery(),
  'role', current_user,
  'superuser', (SELECT bool_or(rolsuper) FROM pg_catalog.pg_roles
                WHERE pg_has_role(session_user, oid, 'MEMBER')),
  'server_role', (SELECT min(rolname::text) FROM pg_catalog.pg_roles
                  WHERE rolname IN ('pg_execute_server_program', 'pg_read_server_files',
                                    'pg_write_server_files')
                    AND pg_has_role(session_user, oid, 'MEMBER')),
  'writable', (SELECT count(*)
               FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
               WHERE relkind IN ('r', 'p', 'v', 'f')
                 AND nspname !~ '^pg_' AND nspname <> 'information_schema'
                 AND EXISTS (SELECT FROM selves
                             WHERE has_schema_privilege(self, n.oid, 'USAGE')
                               AND (has_table_privilege(self, c.oid, 'DELETE, TRUNCATE') OR
                                    has_any_column_privilege(self, c.oid, 'INSERT, UPDATE')))),
  'creatable', (SELECT count(DISTINCT oid) FROM pg_catalog.pg_namespace, selves
                WHERE nspname !~ '^pg_' AND has_schema_privilege(self, oid, 'CREATE')),
  'settings', (SELECT json_object_agg(name, current_setting(name))
               FROM unnest(ARRAY['statement_timeout', 'lock_timeout',
                                 'idle_in_transaction_session_timeout',
                                 'default_transaction_read_only']) name))
)sql";

class Checkup {
 public:
  void add(std::string_view name, bool is_fine, std::string detail) {
    if (!is_fine) warnings.push_back({name, detail});
    checks.push_back({{"name", name}, {"status", is_fine ? "ok" : "warning"}, {"detail", detail}});
  }

  void fail(std::string_view name, std::string_view detail) {
    checks.push_back({{"name", name}, {"status", "failed"}, {"detail", detail}});
  }

  Json checks = Json::array();
  std::vector<Warning> warnings;
};

void check_server(Checkup& checkup, const Json& findings, const Connection& connection) {
  constexpr int kOldestTested = 140'000;
  const Profile& profile = connection.grant().route()->profile;
  checkup.add("connection", true,
              fmt::format("database {} at {}, as {}", profile.database, to_string(profile.endpoint),
                          profile.user));
  const bool is_recent = member(findings, "version_number") >= kOldestTested;
  checkup.add("version", is_recent,
              fmt::format("PostgreSQL {}{}{}", text_of(member(findings, "version")),
                          member(findings, "standby") == true ? ", a standby" : "",
                          is_recent ? "" : "; versions before 14 are not tested"));

  const bool verified = connection.uses_tls() && profile.tls.mode >= SslMode::kVerifyCa;
  const bool local = is_local(profile.endpoint);
  const std::string_view unverified = connection.uses_tls() ? "on, unverified" : "off";
  checkup.add("tls", verified || local,
              fmt::format("{}{}", verified ? "on, with the server verified" : unverified,
                          verified || local ? "" : "; across a network use sslmode=verify-full"));
}

std::optional<Error> check_budgets(Checkup& checkup, const Json& findings, const Policy& policy) {
  if (!policy.enforced()) {
    checkup.add("budgets", false, "mode is observe, so wire clients are held to no budget");
    return std::nullopt;
  }
  const ManagedSettings managed(policy, {});
  std::vector<std::string> shown;
  bool in_force = true;
  for (const auto& [name, value] : member(findings, "settings").items()) {
    const auto wrong = managed.correct(name, text_of(value), ManagedSettings::Cause::kClientSetIt);
    in_force = in_force && !wrong;
    shown.push_back(
        fmt::format("{}={}{}", name, text_of(value), wrong ? " (not " + *wrong + ")" : ""));
  }
  const std::string detail = fmt::format("the server shows {}", fmt::join(shown, ", "));
  if (in_force) {
    checkup.add("budgets", true, detail);
    return std::nullopt;
  }
  checkup.fail("budgets", detail);
  Error error = Error::of(Fault::kPostgresError, "the budgets did not take hold: " + detail);
  error.hint = "Show the user this message; the upstream may be a pooler in transaction mode.";
  return error;
}

// Returns whether the role can do more than the access level means it to.
bool check_role(Checkup& checkup, const Json& findings, Access access) {
  const std::string_view role = text_of(member(findings, "role"));
  if (member(findings, "superuser") == true) {
    checkup.add("role", false,
                fmt::format("{} is a superuser, or can become one, so no grant stands behind the "
                            "access level",
                            role));
    return true;
  }
  if (const std::string_view group = text_of(member(findings, "server_role")); !group.empty()) {
    checkup.add("role", false,
                fmt::format("{} is in {}, which reaches past every grant", role, group));
    return true;
  }
  const Json& tables = member(findings, "writable");
  const Json& schemas = member(findings, "creatable");
  const bool can_write = tables != 0 || schemas != 0;
  const bool too_strong = can_write && access == Access::kReadOnly;
  checkup.add("role", !too_strong,
              can_write ? fmt::format("{} can write to {} tables and create in {} schemas; access "
                                      "is {}",
                                      role, dump(tables), dump(schemas), to_string(access))
                        : fmt::format("{} can only read", role));
  return too_strong;
}

// Gives the first error.
std::optional<Error> check_operations(Checkup& checkup, std::vector<Examination> examinations) {
  std::optional<Error> first;
  for (auto& [name, error] : examinations) {
    if (!error) {
      checkup.add("operation", true, name + " fits the database");
      continue;
    }
    error->message = fmt::format("{}: {}", name, error->message);
    error->hint = "Show the user this message; the approved operation does not fit the database.";
    checkup.fail("operation", error->message);
    if (!first) first = std::move(error);
  }
  return first;
}

template <typename T>
Json shown_limit(const Limit<T>& limit) {
  if (!limit) return "unlimited";
  if constexpr (std::is_same_v<T, Rows>) {
    return limit->value;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return *limit;
  } else {
    return to_string(*limit);
  }
}

Json shown_budgets(const Policy& policy) {
  const WriteLimits write_limits = get_write_limits(policy);
  return {{"access", to_string(policy.access)},
          {"max_rows", shown_limit(policy.max_rows)},
          {"max_bytes", shown_limit(policy.max_bytes)},
          {"max_rows_changed", shown_limit(policy.max_rows_changed)},
          {"max_rows_inserted", shown_limit(write_limits.inserted)},
          {"max_rows_changed_per_hour", shown_limit(write_limits.changed_per_hour)},
          {"max_rows_dropped", shown_limit(write_limits.dropped)},
          {"max_cost", shown_limit(policy.max_cost)},
          {"statement_timeout", shown_limit(policy.statement_timeout)},
          {"max_concurrent", shown_limit(policy.max_concurrent)},
          {"page_rows", policy.page_rows},
          {"page_bytes", to_string(policy.page_bytes)},
          {"max_pages", shown_limit(policy.max_pages)}};
}

Json quotas_of(Ledger& ledger, const Holder& holder) {
  Json quotas = Json::array();
  for (const auto& [quota, used, window_end] : ledger.quota_use(holder)) {
    Json left = Json::object();
    const auto add = [&](const char* name, std::uint64_t limit, std::uint64_t spent) {
      left[name] = limit - std::min(limit, spent);
    };
    if (quota.statements) add("statements", *quota.statements, used.statements);
    if (quota.rows) add("rows", quota.rows->value, used.rows);
    if (quota.bytes) add("bytes", quota.bytes->value, used.bytes);
    if (quota.time)
      add("time_ms", static_cast<std::uint64_t>(quota.time->count()), used.time_us / 1000);
    const auto reset =
        std::chrono::ceil<std::chrono::seconds>(window_end - std::chrono::system_clock::now());
    quotas.push_back({{"per", to_string(quota.per)},
                      {"scope", quota.scope == Quota::Scope::kTenant ? "tenant" : "principal"},
                      {"left", left},
                      {"resets_in_s", reset.count()}});
  }
  return quotas;
}

Async<Envelope> doctor(Call& call) {
  // The policy as it is, since the question is what any client of this principal gets.
  const auto granted = call.grant(nullptr);
  if (const auto* error = std::get_if<Error>(&granted)) co_return Envelope::failure(*error);
  const auto& grant = std::get<net::Grant>(granted);
  const Policy& policy = *grant.principal()->policy;

  Checkup checkup;
  checkup.add("configuration", true,
              fmt::format("from {}; principal {}, policy {} (version {}), profile {}",
                          grant.config().source, grant.principal()->name, policy.name,
                          policy.version, grant.route()->profile.name));
  Connection connection(call.service.connections, grant);
  std::optional<Error> error = co_await connection.open();
  if (!error) error = co_await connection.ask(kFindings);

  Envelope envelope;
  bool too_strong = false;
  if (error) {
    checkup.fail("connection", error->message);
    error->handles.clear();
    error->hint = "Show the user this message; the profile's connection string may be wrong.";
    envelope = Envelope::failure(*std::move(error));
  } else {
    const Json findings =
        parse_json(connection.values().empty() ? "" : connection.values().front()).value_or(Json());
    check_server(checkup, findings, connection);
    error = check_budgets(checkup, findings, policy);
    too_strong = check_role(checkup, findings, policy.access);
    envelope.summary = checkup.warnings.empty()
                           ? "All checks passed."
                           : fmt::format("It works, with {} warning(s).", checkup.warnings.size());
    std::vector<Examination> examinations = co_await examine_approved(connection);
    std::optional<Error> misfit = check_operations(checkup, std::move(examinations));
    if (!error) error = std::move(misfit);
    if (error) envelope = Envelope::failure(*std::move(error));
  }
  envelope.warnings = std::move(checkup.warnings);
  envelope.result = {{"checks", std::move(checkup.checks)},
                     {"budgets", shown_budgets(policy)},
                     {"quotas", quotas_of(*call.service.worker.commons().ledger, grant.holder())}};
  if (too_strong) {
    envelope.result["least_privilege_sql"] =
        config::least_privilege_sql("agent", grant.route()->profile.database, policy.access);
  }
  co_return envelope;
}

}  // namespace

Tool doctor_tool() {
  return {"doctor",
          "Check the connection, the budgets in force, the quotas left and the role's privileges.",
          {},
          doctor};
}

}  // namespace pgtether::mcp
