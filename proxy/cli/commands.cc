#include "proxy/cli/commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "config/principals.h"
#include "config/wording.h"

namespace pgtether::cli {

// A reader that has gone away must not change the exit status, so errors are ignored.
void say(const std::string& message) {
  std::fputs(fmt::format("pgtether: {}\n", message).c_str(), stderr);
}

int fail(const absl::Status& status, int exit_status) {
  say(std::string(status.message()));
  return exit_status;
}

absl::StatusOr<Config> load_with_upstream(const config::Sources& sources) {
  auto loaded = config::load(sources);
  if (loaded.ok() && loaded->profiles.empty()) {
    return absl::InvalidArgumentError(
        "no database is named; give --upstream URL, set DATABASE_URL, or put upstream in a file "
        "for --config");
  }
  return loaded;
}

absl::StatusOr<Config> keep_one_principal(Config config, const Request& request,
                                          const std::string& secret) {
  const std::string name = request.principal.empty() ? std::string(kAgent) : request.principal;
  Principal kept{.name = name, .policy = config.policies.at("default")};
  const auto found = std::ranges::find(config.principals, name, &Principal::name);
  if (found != config.principals.end()) {
    kept = *found;
  } else if (name != kAgent) {
    std::vector<std::string> names;
    std::ranges::transform(config.principals, std::back_inserter(names), &Principal::name);
    return absl::InvalidArgumentError(fmt::format("--principal: {} is not a principal; {}",
                                                  config::quote(name),
                                                  config::suggest(name, names)));
  }
  if (!request.policy.empty()) {
    const auto policy = policy_named(config, request.policy);
    if (!policy.ok()) return policy.status();
    assign_policy(kept, *policy);
  }
  kept.secret = secret;
  kept.match = {};
  config.principals = {std::move(kept)};
  config.listen.clear();
  config.http.reset();
  config.tls = {};
  return config;
}

absl::StatusOr<Config> load_for_one_principal(const Request& request) {
  auto loaded = load_with_upstream(request.sources);
  if (!loaded.ok()) return loaded;
  // With nothing listening, no one can present it.
  return keep_one_principal(*std::move(loaded), request, "unused");
}

absl::StatusOr<Policy> policy_named(const Config& config, const std::string& name) {
  const auto found = config.policies.find(name);
  if (found != config.policies.end()) return *found->second;
  return absl::InvalidArgumentError(
      fmt::format("--policy: {} is not a policy; {}", config::quote(name),
                  config::suggest(name, config::policy_names(config))));
}

}  // namespace pgtether::cli
