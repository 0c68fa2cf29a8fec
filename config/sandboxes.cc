#include "config/sandboxes.h"

#include <algorithm>
#include <utility>

#include "config/address.h"
#include "config/principals.h"
#include "rules/digest.h"

namespace pgtether {
namespace {

bool is_cleared_for(const Config& config, const Principal& principal, const Sandbox& sandbox) {
  const Profile* source = find_profile(config, &principal, sandbox.source);
  if (source == nullptr || source->name != sandbox.source) return false;
  const std::vector<std::string>& matched = principal.match.databases;
  return (matched.empty() || matches_any_pattern(matched, source->name) ||
          matches_any_pattern(matched, source->database)) &&
         clearance_of(principal, *source) == sandbox.clearance;
}

}  // namespace

// A sandbox is of no use without SQL of one's own.
bool may_have_sandboxes(const Config& config, const Policy& policy) {
  return config.sandboxes && policy.max_sandboxes > 0 && policy.free_sql;
}

std::string clearance_of(const Principal& principal, const Profile& source) {
  return short_digest(principal.tenant + '\0' + to_string(source.endpoint) + '\0' + source.user +
                      '\0' + source.database + '\0' + source.options + '\0' + pins_of(principal));
}

Profile profile_of(const Sandboxes& sandboxes, const Sandbox& sandbox) {
  return {.name = sandbox.name,
          .endpoint = sandboxes.target.endpoint,
          .tls = sandboxes.target.tls,
          .connect_timeout = sandboxes.target.connect_timeout,
          .user = sandbox.name,
          .password = sandbox.password,
          .database = sandbox.name};
}

std::optional<Config> enter_sandbox(const Config& outside, std::string_view creator,
                                    const Sandbox& sandbox) {
  const auto found = std::ranges::find(outside.principals, creator, &Principal::name);
  if (found == outside.principals.end() || !may_have_sandboxes(outside, *found->policy) ||
      !is_cleared_for(outside, *found, sandbox)) {
    return std::nullopt;
  }
  Policy policy = *found->policy;
  policy.access = Access::kSchema;
  policy.disposable_databases = {sandbox.name};
  Principal principal = *found;
  principal.policy = std::make_shared<const Policy>(std::move(policy));
  principal.role.clear();
  principal.profiles = {sandbox.name};
  principal.match.databases.clear();

  Sandboxes settings = *outside.sandboxes;
  settings.entered = sandbox;
  settings.outside = outside.sandboxes;

  Config inside = outside;
  inside.profiles = {profile_of(settings, sandbox)};
  inside.principals = {std::move(principal)};
  inside.sandboxes = std::make_shared<const Sandboxes>(std::move(settings));
  inside.tls = {};
  // Nothing would expire its idle connections.
  inside.pool_size = 0;
  return inside;
}

}  // namespace pgtether
