#include "config/principals.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "config/address.h"
#include "config/sandboxes.h"
#include "rules/digest.h"

namespace pgtether {
namespace {

bool fits(const Match& match, std::string_view user, std::string_view database,
          const std::optional<IpAddress>& address) {
  const auto holds_client = [&](const Network& network) {
    return address && contains(network, *address);
  };
  return (match.users.empty() || matches_any_pattern(match.users, user)) &&
         (match.databases.empty() || matches_any_pattern(match.databases, database)) &&
         (match.addresses.empty() || std::ranges::any_of(match.addresses, holds_client));
}

// The credentials that make sandboxes can make any role, so they are nobody's unless listed.
bool may_use(const Config& config, const Principal* principal, const Profile& profile) {
  if (principal == nullptr || principal->profiles.empty()) {
    return !config.sandboxes || config.sandboxes->target.name != profile.name;
  }
  return std::ranges::find(principal->profiles, profile.name) != principal->profiles.end();
}

template <typename T, typename Predicate>
const T* first(const std::vector<T>& candidates, Predicate is_wanted) {
  const auto found = std::ranges::find_if(candidates, is_wanted);
  return found == candidates.end() ? nullptr : &*found;
}

}  // namespace

const Principal* find_principal(const Config& config, std::string_view user,
                                std::string_view database,
                                const std::optional<IpAddress>& address) {
  const Principal* named = first(config.principals, [&](const Principal& principal) {
    return !principal.secret.empty() && principal.name == user;
  });
  if (named != nullptr && fits(named->match, user, database, address)) return named;
  return first(config.principals, [&](const Principal& principal) {
    return principal.secret.empty() && fits(principal.match, user, database, address);
  });
}

const Profile* find_profile(const Config& config, const Principal* principal,
                            std::string_view database) {
  const auto first_usable = [&](auto is_wanted) {
    return first(config.profiles, [&](const Profile& profile) {
      return may_use(config, principal, profile) && is_wanted(profile);
    });
  };
  if (config.profiles.size() == 1) return first_usable([](const Profile&) { return true; });

  const Profile* found = first_usable([&](const Profile& p) { return p.name == database; });
  if (found != nullptr) return found;
  found = first_usable([&](const Profile& p) { return p.database == database; });
  if (found != nullptr) return found;
  found =
      first_usable([&](const Profile& p) { return matches_any_pattern(p.databases, database); });
  if (found != nullptr) return found;
  const Policy& policy = principal != nullptr ? *principal->policy : *config.policies.at("default");
  if (!matches_any_pattern(policy.disposable_databases, database)) return nullptr;
  return first_usable([](const Profile&) { return true; });
}

std::optional<std::string> reachable_database(const Profile& profile, const Policy& policy,
                                              std::string_view requested) {
  if (requested == profile.name) return profile.database;
  const DatabaseScope scope{.default_database = profile.database, .patterns = profile.databases};
  return scope.contains(requested, policy) ? std::optional(std::string(requested)) : std::nullopt;
}

DatabaseScope get_database_scope(const Config& config, const Principal* principal,
                                 const Profile& profile) {
  const bool has_secret = principal != nullptr && !principal->secret.empty();
  DatabaseScope scope{.server = to_string(profile.endpoint),
                      .default_database = profile.database,
                      .patterns = profile.databases};
  // With its own credentials and no profile to select, a client can connect to any database.
  if (!has_secret && config.profiles.size() == 1) scope.patterns = {"*"};
  if (principal != nullptr) scope.required_patterns = principal->match.databases;
  return scope;
}

std::string pins_of(const Principal& principal) {
  std::string pins = principal.role;
  for (const auto& [name, value] : principal.settings) {
    pins.append(1, '\0').append(name).append(1, '\0').append(value);
  }
  return pins;
}

void assign_policy(Principal& principal, const Policy& policy) {
  auto pinned = std::make_shared<Policy>(policy);
  for (const auto& [name, value] : principal.settings) pinned->pinned_settings.push_back(name);
  if (!principal.role.empty()) {
    pinned->pinned_settings.emplace_back("role");
    pinned->pinned_settings.emplace_back("session_authorization");
  }
  const std::string pins = pins_of(principal);
  if (!pins.empty()) pinned->version = short_digest(policy.version + pins);
  principal.policy = std::move(pinned);
}

}  // namespace pgtether
