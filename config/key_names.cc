#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "config/keys.h"
#include "config/wording.h"

namespace pgtether::config {
namespace {

// What may be written under `group`, which is empty or ends in a dot.
std::vector<std::string> names_under(std::string_view group, std::span<const KeyInfo> keys) {
  std::vector<std::string> names;
  for (const KeyInfo& key : keys) {
    if (!key.name.starts_with(group)) continue;
    const std::string_view rest = key.name.substr(group.size());
    const std::string name(rest.substr(0, rest.find('.')));
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
  return names;
}

// Where a key that is known, but not here, has its place.
std::optional<std::string> proper_place(std::string_view name) {
  const auto among = [&](auto keys) {
    return std::ranges::find(keys, name, &KeyInfo::name) != keys.end();
  };
  if (among(policy_keys())) return "under a policy, as in policies: {default: {…}}";
  if (among(setting_keys())) return "at the top level";
  return std::nullopt;
}

[[noreturn]] void fail_unknown(const Value& entry, std::span<const std::string> names) {
  // Between braces, what follows a comma in a value becomes a key. It may be part of a secret.
  const bool is_fragment = entry.kind == Value::Kind::kNothing && !close_name(entry.key, names);
  if (is_fragment || absl::StrContains(entry.key, ':')) {
    Value{.origin = entry.origin}.fail(
        "unknown key without a value; a colon needs a space after it, and between { } a value with "
        "a comma needs quotes");
  }
  const auto close = close_name(entry.key, names);
  if (const auto place = proper_place(entry.key)) {
    entry.fail(fmt::format("unknown key here; {}it belongs {}",
                           close ? fmt::format("did you mean {}? If not, ", *close) : "", *place));
  }
  entry.fail("unknown key; " + suggest(entry.key, names));
}

void look_up_in_group(const Value& map, const std::string& group, std::span<const KeyInfo> keys,
                      std::vector<KeyedValue>& found) {
  for (const Value& entry : map.entries()) {
    const std::string name = group + entry.key;
    if (const auto key = std::ranges::find(keys, name, &KeyInfo::name); key != keys.end()) {
      const auto index = static_cast<std::size_t>(key - keys.begin());
      if (std::ranges::find(found, index, &KeyedValue::key_index) != found.end()) {
        entry.fail("duplicate key");
      }
      found.push_back({index, &entry});
    } else if (!names_under(name + ".", keys).empty()) {
      look_up_in_group(entry, name + ".", keys, found);
    } else {
      fail_unknown(entry, names_under(group, keys));
    }
  }
}

}  // namespace

std::string KeyInfo::flag() const {
  return "--" + absl::StrReplaceAll(std::string(name), {{"_", "-"}, {".", "-"}});
}

std::string KeyInfo::variable() const {
  return "PGTETHER_" + absl::AsciiStrToUpper(absl::StrReplaceAll(std::string(name), {{".", "_"}}));
}

std::vector<KeyInfo> flag_keys() {
  std::vector<KeyInfo> keys;
  std::ranges::copy_if(setting_keys(), std::back_inserter(keys), &KeyInfo::has_flag);
  std::ranges::copy_if(policy_keys(), std::back_inserter(keys), &KeyInfo::has_flag);
  return keys;
}

std::vector<KeyedValue> look_up_keys(const Value& map, std::span<const KeyInfo> keys) {
  std::vector<KeyedValue> found;
  look_up_in_group(map, "", keys, found);
  return found;
}

}  // namespace pgtether::config
