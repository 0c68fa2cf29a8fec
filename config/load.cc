#include "config/load.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>

#include "config/exports.h"
#include "config/keys.h"
#include "config/layers.h"
#include "config/operations.h"
#include "config/principals.h"
#include "config/profile.h"
#include "config/sandbox_keys.h"
#include "config/wording.h"
#include "rules/digest.h"

namespace pgtether::config {
namespace {

using Layers = std::span<const Layer>;

const Value* find_in(const Value& map, std::string_view key) {
  const std::size_t dot = key.find('.');
  const Value* group = dot == std::string_view::npos ? nullptr : map.find(key.substr(0, dot));
  const Value* nested = group != nullptr ? group->find(key.substr(dot + 1)) : nullptr;
  return nested != nullptr ? nested : map.find(key);
}

// The value in force for a setting that some layer has.
const Value& strongest(Layers layers, std::string_view key) {
  const Value* found = nullptr;
  for (const Layer& layer : layers) {
    if (const Value* value = find_in(layer.settings, key)) found = value;
  }
  return *found;
}

std::span<const Value> entries_of(const std::optional<Value>& section) {
  return section ? section->entries() : std::span<const Value>();
}

void refuse_both(const Value& map, std::string_view one, std::string_view other) {
  const Value* second = map.find(other);
  if (map.find(one) != nullptr && second != nullptr) {
    second->fail(fmt::format("give either {} or {}, not both", one, other));
  }
}

void check_tls(const ListenerTls& tls, Layers layers) {
  if (!tls.cert.empty()) {
    if (tls.key.empty()) strongest(layers, "tls.cert").fail("needs tls.key as well");
    return;
  }
  if (!tls.key.empty()) strongest(layers, "tls.key").fail("needs tls.cert as well");
  if (tls.require) strongest(layers, "tls.require").fail("needs tls.cert and tls.key");
  if (!tls.client_ca.empty()) strongest(layers, "tls.client_ca").fail("needs tls.cert and tls.key");
}

std::string default_state(const Environment& environment) {
  std::filesystem::path folder = value_of(environment, "XDG_STATE_HOME");
  // The XDG specification has a relative path ignored.
  if (!folder.is_absolute()) {
    const std::filesystem::path home = value_of(environment, "HOME");
    folder = home.empty() ? "/var/lib" : home / ".local/state";
  }
  return folder / "pgtether/state.db";
}

// An upstream from a flag or a variable takes the place of all the file's profiles.
void read_profiles(Draft& draft, Layers layers, const Environment& environment) {
  const std::string database_url = value_of(environment, "DATABASE_URL");
  if (!draft.upstream && entries_of(draft.profile_entries).empty() && !database_url.empty()) {
    draft.upstream = {.kind = Value::Kind::kText,
                      .origin = {.source = "DATABASE_URL", .environment = &environment},
                      .raw = database_url};
  }
  if (draft.upstream) {
    draft.profiles.push_back(read_profile("default", *draft.upstream));
  } else {
    for (const Value& entry : entries_of(draft.profile_entries)) {
      draft.profiles.push_back(read_profile(entry.key, entry));
    }
  }

  if (draft.databases.empty() || draft.profiles.empty()) return;
  if (draft.profiles.size() > 1) {
    strongest(layers, "databases").fail("with several profiles, give each its own databases");
  }
  draft.profiles.front().databases = draft.databases;
}

std::shared_ptr<const Policy> with_version(Policy policy) {
  std::string text = policy.name;
  for (const auto& key : policy_keys()) text += fmt::format("\n{}: {}", key.name, key.show(policy));
  policy.version = short_digest(text);
  return std::make_shared<const Policy>(std::move(policy));
}

void read_policies(Draft& draft, Layers layers) {
  Policy base;
  for (const Layer& layer : layers) read_keys(layer.default_policy, policy_keys(), base);
  draft.policies.emplace(base.name, with_version(base));

  for (const Value& entry : entries_of(draft.policy_entries)) {
    if (entry.key == base.name) continue;
    if (entry.kind == Value::Kind::kText) {
      entry.fail("expected a policy; its keys go under its name, as in default: {max_rows: 500}");
    }
    Policy policy = base;
    policy.name = entry.key;
    read_keys(entry, policy_keys(), policy);
    draft.policies.emplace(entry.key, with_version(std::move(policy)));
  }
}

void read_operations(Draft& draft, Layers layers) {
  for (const Value& entry : entries_of(draft.operation_entries)) {
    draft.operations.push_back(read_operation(entry, draft));
  }
  for (const Layer& layer : layers) check_operations_exist(layer.default_policy, draft);
  for (const Value& entry : entries_of(draft.policy_entries)) check_operations_exist(entry, draft);
}

const Policy& named_policy(const Config& config, const std::optional<Value>& name) {
  const std::string wanted = name ? name->text() : "default";
  const auto found = config.policies.find(wanted);
  if (found == config.policies.end()) {
    name->reject("is not a policy; " + suggest(wanted, policy_names(config)));
  }
  return *found->second;
}

void check_profiles_exist(const Config& config, const Value& list) {
  const std::vector<std::string> names = profile_names(config);
  for (const Value& item : list.items()) {
    if (std::ranges::find(names, item.text()) == names.end()) {
      item.reject("is not a profile; " + suggest(item.text(), names));
    }
  }
}

Principal read_principal(const Value& entry, const Draft& draft) {
  PrincipalDraft principal;
  principal.name = entry.key;
  read_keys(entry, principal_keys(), principal);
  refuse_both(entry, "secret", "secret_file");
  if (principal.name == kAgent && !draft.secret.empty()) principal.secret = draft.secret;

  const Match& match = principal.match;
  if (principal.secret.empty() && match.users.empty() && match.databases.empty() &&
      match.addresses.empty()) {
    entry.fail("a principal needs a secret or a match");
  }
  if (const Value* profiles = entry.find("profiles")) check_profiles_exist(draft, *profiles);
  assign_policy(principal, named_policy(draft, principal.policy_name));
  return std::move(static_cast<Principal&>(principal));
}

void read_principals(Draft& draft) {
  for (const Value& entry : entries_of(draft.principal_entries)) {
    draft.principals.push_back(read_principal(entry, draft));
  }
  if (!draft.secret.empty() &&
      std::ranges::find(draft.principals, kAgent, &Principal::name) == draft.principals.end()) {
    draft.principals.push_back({.name = std::string(kAgent), .secret = draft.secret});
    assign_policy(draft.principals.back(), *draft.policies.at("default"));
  }
}

void read_exports(Draft& draft, Layers layers) {
  for (const Value& entry : entries_of(draft.export_entries)) {
    draft.exports.push_back(std::make_shared<const ExportLink>(read_export_link(entry)));
  }
  for (const Layer& layer : layers) check_export_links_exist(draft, layer.default_policy);
  for (const Value& entry : entries_of(draft.policy_entries))
    check_export_links_exist(draft, entry);
}

// Names only, since a value may be a secret.
std::string describe_sources(Layers layers, const Draft& draft) {
  std::vector<std::string> places;
  const auto note = [&](const Value& value) {
    const std::string place = show_path(value.origin.source);
    if (std::ranges::count(places, place) == 0) places.push_back(place);
  };
  for (const Layer& layer : layers) {
    std::ranges::for_each(layer.settings.children, note);
    std::ranges::for_each(layer.default_policy.children, note);
  }
  if (draft.upstream) note(*draft.upstream);
  return fmt::to_string(fmt::join(places, ", "));
}

Config assemble(const Sources& sources) {
  const std::vector<Layer> layers = read_layers(sources);
  Draft draft;
  draft.state = default_state(sources.environment);
  for (const Layer& layer : layers) {
    refuse_both(layer.settings, "upstream", "profiles");
    refuse_both(layer.settings, "secret", "secret_file");
    refuse_both(layer.settings, "admin_token", "admin_token_file");
    read_keys(layer.settings, setting_keys(), draft);
  }
  check_tls(draft.tls, layers);
  read_profiles(draft, layers, sources.environment);
  if (draft.sandboxes_entry) read_sandboxes(*draft.sandboxes_entry, draft);
  read_policies(draft, layers);
  read_exports(draft, layers);
  read_operations(draft, layers);
  read_principals(draft);
  draft.source = describe_sources(layers, draft);
  return std::move(static_cast<Config&>(draft));
}

}  // namespace

absl::StatusOr<Config> load(const Sources& sources) {
  try {
    return assemble(sources);
  } catch (const Error& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

std::vector<std::string> policy_names(const Config& config) {
  std::vector<std::string> names;
  std::ranges::transform(config.policies, std::back_inserter(names),
                         [](const auto& entry) { return entry.first; });
  return names;
}

std::vector<std::string> profile_names(const Config& config) {
  std::vector<std::string> names;
  std::ranges::transform(config.profiles, std::back_inserter(names), &Profile::name);
  return names;
}

}  // namespace pgtether::config
