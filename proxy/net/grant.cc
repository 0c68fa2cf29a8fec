#include "proxy/net/grant.h"

#include <fmt/format.h>

#include <utility>

#include "config/principals.h"

namespace pgtether::net {

using protocol::Diagnostic;

Grant::Grant(std::shared_ptr<Runtime> runtime, Visitor visitor)
    : runtime_(std::move(runtime)),
      visitor_(std::move(visitor)),
      principal_(find_principal(config(), visitor_.user, visitor_.database, visitor_.address)),
      profile_(find_profile(config(), principal_, visitor_.database)),
      policy_(principal_ != nullptr ? principal_->policy : config().policies.at("default")) {
  if (visitor_.adapt_policy == nullptr) return;
  auto adapted = std::make_shared<Policy>(*policy_);
  visitor_.adapt_policy(*adapted);
  policy_ = std::move(adapted);
}

Holder Grant::holder() const {
  if (principal_ == nullptr) return {visitor_.user, "", policy_};
  return {principal_->name, principal_->tenant, policy_};
}

Settings Grant::pinned() const {
  if (principal_ == nullptr) return {};
  Settings pinned = principal_->settings;
  if (!principal_->role.empty()) pinned.emplace_back("role", principal_->role);
  return pinned;
}

Refusal Grant::refusal() const {
  if (principal_ != nullptr && principal_->expires &&
      *principal_->expires <= std::chrono::system_clock::now()) {
    return Diagnostic::fatal(
        "28000", fmt::format("pgtether: the access of principal \"{}\" has expired; ask the user "
                             "to extend it",
                             principal_->name));
  }
  if (profile_ == nullptr || !database()) {
    return Diagnostic::fatal(
        "3D000",
        fmt::format("pgtether: database \"{}\" is not one that \"{}\" may reach; check the "
                    "name, or ask the user to add it to `databases`",
                    visitor_.database, visitor_.user));
  }
  return std::nullopt;
}

const std::shared_ptr<Route>& Grant::route() const { return runtime_->routes().at(profile_->name); }

std::optional<std::string> Grant::database() const {
  if (has_secret()) return reachable_database(*profile_, *policy_, visitor_.database);
  // With its own credentials a client may open any database. A profile's name selects one only
  // where there is a choice, since a database could have the only profile's name.
  const bool by_name = config().profiles.size() > 1 && visitor_.database == profile_->name;
  return by_name ? profile_->database : visitor_.database;
}

DatabaseScope Grant::get_database_scope() const {
  return pgtether::get_database_scope(config(), principal_, *profile_);
}

Refusal Grant::revoked_by(const Grant& next) const {
  const auto ends = [](std::string_view change) {
    return Diagnostic::fatal(
        "57P01",
        fmt::format("pgtether: terminating connection, because a new configuration {}", change));
  };
  if (principal_ != nullptr &&
      (next.principal_ == nullptr || next.principal_->name != principal_->name)) {
    return ends("no longer has this principal");
  }
  if (has_secret() != next.has_secret() ||
      (has_secret() && principal_->secret != next.principal_->secret)) {
    return ends("changes the secret");
  }
  if (pinned() != next.pinned()) return ends("changes the role or the pinned settings");
  if (Refusal refusal = next.refusal()) return refusal;
  if (profile_->name != next.profile_->name || database() != next.database()) {
    return ends("leads to another database");
  }
  return std::nullopt;
}

}  // namespace pgtether::net
