#include "config/layers.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "config/document.h"
#include "config/keys.h"
#include "config/wording.h"

namespace pgtether::config {
namespace {

constexpr std::string_view kFileVariable = "PGTETHER_CONFIG";

Value read_config_file(const Sources& sources) {
  const bool by_flag = !sources.file.empty();
  const std::string path = by_flag ? sources.file : value_of(sources.environment, kFileVariable);
  if (path.empty()) return {};
  const Value named_by{.origin = {.source = std::string(by_flag ? "--config" : kFileVariable)}};
  return parse_yaml(read_file(path, named_by),
                    {.source = path, .line = 1, .environment = &sources.environment});
}

bool mentions(const Value& value, std::string_view variable) {
  return refers_to(value.raw, variable) ||
         std::ranges::any_of(value.children,
                             [&](const Value& child) { return mentions(child, variable); });
}

// Kubernetes and Docker's links make variables out of a service's name, which may well be pgtether
// or pgtether-staging.
bool is_foreign(const std::string& variable) {
  return variable.starts_with("PGTETHER_TEST_") || variable.starts_with("PGTETHER_ENV_") ||
         variable == "PGTETHER_NAME" || absl::StrContains(variable, "_SERVICE_") ||
         absl::StrContains(variable, "_PORT");
}

void refuse_unknown_variables(const Environment& environment, const Value& file) {
  std::vector<std::string> known = {std::string(kFileVariable)};
  std::ranges::transform(flag_keys(), std::back_inserter(known), &KeyInfo::variable);
  for (const auto& [name, value] : environment) {
    if (name.starts_with("PGTETHER_") && std::ranges::find(known, name) == known.end() &&
        !is_foreign(name) && !mentions(file, name)) {
      Value{.origin = {.source = name}}.fail("unknown variable; " + suggest(name, known));
    }
  }
}

void add(Layer& layer, const KeyInfo& key, const std::string& text, Origin origin) {
  const auto keys = policy_keys();
  const bool is_policy_key = std::ranges::find(keys, key.name, &KeyInfo::name) != keys.end();
  Value& map = is_policy_key ? layer.default_policy : layer.settings;
  map.kind = Value::Kind::kMap;
  map.children.push_back({.kind = Value::Kind::kText,
                          .origin = std::move(origin),
                          .key = std::string(key.name),
                          .raw = text});
}

Layer read_variables(const Environment& environment) {
  Layer layer;
  for (const KeyInfo& key : flag_keys()) {
    const auto found = environment.find(key.variable());
    if (found == environment.end()) continue;
    // Compose files and charts pass an unset variable on as an empty one. A secret that went
    // missing that way must not go unnoticed.
    if (found->second.empty() && key.name != "secret") continue;
    add(layer, key, found->second, {.source = found->first, .environment = &environment});
  }
  return layer;
}

Layer read_flags(const Sources& sources) {
  Layer layer;
  for (const KeyInfo& key : flag_keys()) {
    const auto found = sources.flags.find(std::string(key.name));
    if (found == sources.flags.end()) continue;
    add(layer, key, found->second, {.source = key.flag(), .environment = &sources.environment});
  }
  return layer;
}

}  // namespace

std::vector<Layer> read_layers(const Sources& sources) {
  Layer file{.settings = read_config_file(sources)};
  refuse_unknown_variables(sources.environment, file.settings);
  if (const Value* policies = file.settings.find("policies")) {
    if (const Value* policy = policies->find("default")) file.default_policy = *policy;
  }
  return {std::move(file), read_variables(sources.environment), read_flags(sources)};
}

}  // namespace pgtether::config
