#include "config/warnings.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "config/address.h"
#include "config/principals.h"
#include "rules/writes/limits.h"

namespace pgtether::config {
namespace {

std::string show(std::uint64_t count) { return std::to_string(count); }
std::string show(Rows rows) { return show(rows.value); }
std::string show(Bytes size) { return to_string(size); }
std::string show(Duration duration) { return to_string(duration); }

// Collects the warnings about one policy, principal or listener.
class Subject {
 public:
  Subject(std::string name, std::vector<std::string>& warnings)
      : name_(std::move(name)), warnings_(&warnings) {}

  void warn_if(bool condition, std::string_view warning) const {
    if (condition) warnings_->push_back(fmt::format("{}: {}", name_, warning));
  }

  // What `inner` measures is a part of what `outer` measures.
  template <typename T>
  void expect_within(std::string_view inner_name, const Limit<T>& inner,
                     std::string_view outer_name, const Limit<T>& outer) const {
    if (!inner || !exceeds(*inner, outer)) return;
    warn_if(true, fmt::format("{} ({}) is never reached, because {} ({}) comes first", inner_name,
                              show(*inner), outer_name, show(*outer)));
  }

 private:
  std::string name_;
  std::vector<std::string>* warnings_;
};

void check_quota(const Subject& subject, const Quota& quota, const Policy& policy) {
  const auto name = [](std::string_view measure, const Quota& of) {
    return fmt::format("the quota of {} per {}", measure, show(of.per));
  };
  subject.expect_within("max_rows", policy.max_rows, name("rows", quota), quota.rows);
  subject.expect_within("max_bytes", policy.max_bytes, name("bytes", quota), quota.bytes);
  subject.expect_within("statement_timeout", policy.statement_timeout, name("time", quota),
                        quota.time);
  for (const Quota& longer : policy.quotas) {
    if (longer.per < quota.per || longer.scope != quota.scope) continue;
    subject.expect_within(name("statements", quota), quota.statements, name("statements", longer),
                          longer.statements);
    subject.expect_within(name("rows", quota), quota.rows, name("rows", longer), longer.rows);
    subject.expect_within(name("bytes", quota), quota.bytes, name("bytes", longer), longer.bytes);
    subject.expect_within(name("time", quota), quota.time, name("time", longer), longer.time);
  }
}

void check_policy(const Subject& subject, const Policy& policy) {
  subject.warn_if(!policy.enforced(), "mode is observe, so nothing is refused or stopped");
  subject.expect_within("statement_timeout", policy.statement_timeout, "transaction_timeout",
                        policy.transaction_timeout);
  subject.expect_within("lock_timeout", policy.lock_timeout, "statement_timeout",
                        policy.statement_timeout);
  subject.expect_within("idle_in_transaction_timeout", policy.idle_in_transaction_timeout,
                        "transaction_timeout", policy.transaction_timeout);
  subject.expect_within("max_concurrent", policy.max_concurrent, "max_connections",
                        policy.max_connections);
  subject.warn_if(!policy.statement_timeout && policy.transaction_timeout,
                  "statement_timeout is unlimited, but transaction_timeout still ends a statement");
  subject.warn_if(
      policy.max_rows && exceeds(*policy.max_rows, policy.max_catalog_rows),
      "max_catalog_rows is below max_rows, though it is meant to give catalogs more room");
  subject.warn_if(policy.access > Access::kReadOnly && policy.max_rows_changed == Rows{0},
                  "access allows writes, but max_rows_changed is 0");
  subject.expect_within("max_rows_changed", policy.max_rows_changed, "max_rows_changed_per_hour",
                        get_write_limits(policy).changed_per_hour);
  subject.warn_if(policy.max_connections == 0U, "max_connections is 0, so no client can log in");
  subject.warn_if(policy.max_concurrent == 0U, "max_concurrent is 0, so no statement can run");
  subject.warn_if(policy.max_page_bytes > kLargestPage,
                  "max_page_bytes is lowered to " + show(kLargestPage));
  subject.warn_if(policy.fetch_timeout > kLongestFetch,
                  "fetch_timeout is lowered to " + show(kLongestFetch));
  for (const std::string& function : policy.deny_functions) {
    subject.warn_if(std::ranges::count(policy.allow_functions, function) > 0,
                    function + " is in both deny_functions and allow_functions");
  }
  for (const Quota& quota : policy.quotas) check_quota(subject, quota, policy);
}

// A list without entries takes every client.
template <typename T, typename Predicate>
bool takes_all(const std::vector<T>& wide, const std::vector<T>& narrow, Predicate is_taken) {
  return wide.empty() || (!narrow.empty() && std::ranges::all_of(narrow, is_taken));
}

bool covers(const std::vector<std::string>& wide, const std::vector<std::string>& narrow) {
  return takes_all(wide, narrow,
                   [&](const std::string& name) { return matches_any_pattern(wide, name); });
}

bool covers(const std::vector<Network>& wide, const std::vector<Network>& narrow) {
  return takes_all(wide, narrow, [&](const Network& inner) {
    return std::ranges::any_of(wide, [&](const Network& outer) {
      return outer.prefix_bits <= inner.prefix_bits && contains(outer, inner.address);
    });
  });
}

bool covers(const Match& wide, const Match& narrow) {
  return covers(wide.users, narrow.users) && covers(wide.databases, narrow.databases) &&
         covers(wide.addresses, narrow.addresses);
}

void check_principal(const Subject& subject, const Principal& principal, const Config& config,
                     std::chrono::system_clock::time_point now) {
  subject.warn_if(principal.expires && *principal.expires <= now, "it has expired");
  subject.warn_if(
      principal.tenant.empty() &&
          std::ranges::count(principal.policy->quotas, Quota::Scope::kTenant, &Quota::scope) > 0,
      "its policy has a quota with scope tenant, but it has no tenant");
  if (!principal.secret.empty()) {
    subject.warn_if(!principal.match.users.empty() &&
                        !matches_any_pattern(principal.match.users, principal.name),
                    "with a secret it logs in under its own name, which match.user leaves out");
    return;
  }
  for (const Principal& earlier : config.principals) {
    if (&earlier == &principal) break;
    subject.warn_if(earlier.secret.empty() && covers(earlier.match, principal.match),
                    fmt::format("{} comes first and matches all its clients", earlier.name));
  }
}

bool leads_to(const Endpoint& upstream, const Endpoint& listener) {
  if (upstream.is_unix() || listener.is_unix()) return upstream == listener;
  if (listener.host == "*") return upstream.port == listener.port && is_local(upstream);
  return same_server(upstream, listener);
}

void check_listener(const Subject& subject, const Endpoint& listener, const Config& config) {
  subject.warn_if(
      config.allow_unchallenged && !is_local(listener),
      "with allow_unchallenged, other machines share the proxy's own trust or peer login");
  for (const Profile& profile : config.profiles) {
    subject.warn_if(leads_to(profile.endpoint, listener),
                    fmt::format("profile {} points back at it", profile.name));
  }
}

}  // namespace

std::vector<std::string> warnings(const Config& config, std::chrono::system_clock::time_point now) {
  std::vector<std::string> found;
  for (const Endpoint& listener : config.listen) {
    check_listener({"listen " + to_string(listener), found}, listener, config);
  }
  for (const auto& [name, policy] : config.policies)
    check_policy({"policy " + name, found}, *policy);
  for (const Principal& principal : config.principals) {
    check_principal({"principal " + principal.name, found}, principal, config, now);
  }
  return found;
}

}  // namespace pgtether::config
