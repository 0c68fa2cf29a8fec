#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "config/value.h"

namespace pgtether::config {

// What the help and the reference page know about a key.
struct KeyInfo {
  // As in the file, where "tls.cert" is `cert` under `tls`.
  std::string_view name;
  std::string_view syntax;
  std::string_view help;

  [[nodiscard]] std::string flag() const;
  [[nodiscard]] std::string variable() const;
  // A map fits only in the file.
  [[nodiscard]] bool has_flag() const { return syntax != "MAP"; }
  [[nodiscard]] bool is_switch() const { return syntax == "BOOL"; }
  [[nodiscard]] bool is_list() const { return syntax == "LIST"; }
  [[nodiscard]] bool is_secret() const { return syntax == "SECRET" || syntax == "URL"; }
};

template <typename Target>
struct Key : KeyInfo {
  void (*read)(const Value& value, Target& target);
  std::string (*show)(const Target& target);
};

template <typename Target>
using Keys = std::span<const Key<Target>>;

// A Config whose profiles, policies and principals are still as written.
struct Draft : Config {
  std::optional<Value> upstream;
  std::vector<std::string> databases;
  std::string secret;
  std::optional<Value> profile_entries;
  std::optional<Value> policy_entries;
  std::optional<Value> principal_entries;
  std::optional<Value> export_entries;
  std::optional<Value> sandboxes_entry;
  std::optional<Value> operation_entries;
};

struct ProfileDraft {
  std::optional<Value> url;
  std::vector<std::string> databases;
};

struct PrincipalDraft : Principal {
  std::optional<Value> policy_name;
};

Keys<Draft> setting_keys();
Keys<Policy> policy_keys();
Keys<Quota> quota_keys();
Keys<ExportLink> export_link_keys();
Keys<ProfileDraft> profile_keys();
Keys<PrincipalDraft> principal_keys();

// The settings and policy keys that are also a flag and a variable.
std::vector<KeyInfo> flag_keys();

template <typename Target>
std::vector<KeyInfo> infos(Keys<Target> keys) {
  return {keys.begin(), keys.end()};
}

struct KeyedValue {
  std::size_t key_index;
  const Value* value;
};

// Pairs the entries of `map`, and those of groups such as `tls`, with their keys. Throws Error at
// an unknown one.
std::vector<KeyedValue> look_up_keys(const Value& map, std::span<const KeyInfo> keys);

template <typename Target>
void read_keys(const Value& map, Keys<Target> keys, Target& target) {
  for (const auto& [key_index, value] : look_up_keys(map, infos(keys))) {
    keys[key_index].read(*value, target);
  }
}

}  // namespace pgtether::config
