#include "rules/managed_settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <algorithm>

namespace pgtether {
namespace {

std::int32_t milliseconds(const Limit<Duration>& limit) {
  return static_cast<std::int32_t>(
      std::min<Duration::rep>(limit.value_or(Duration{}).count(), INT32_MAX));
}

// What cannot be read counts as off.
std::int32_t read_value(std::string_view name, std::string_view text) {
  if (name != ManagedSettings::kReadOnly) return milliseconds(parse_duration(text));
  bool on = false;
  return text == "on" || (absl::SimpleAtob(std::string(text), &on) && on) ? 1 : 0;
}

std::string print_value(std::string_view name, std::int32_t value) {
  if (name != ManagedSettings::kReadOnly) return to_string(Duration(value));
  return value == 0 ? "off" : "on";
}

}  // namespace

ManagedSettings::ManagedSettings(const Policy& policy, const Values& requested) {
  follow(policy);
  for (const auto& [name, value] : requested) {
    if (is_managed(name)) settings_.at(index_of(name)).requested = read_value(name, value);
  }
}

std::size_t ManagedSettings::index_of(std::string_view name) {
  return static_cast<std::size_t>(std::ranges::find(kNames, name) - kNames.begin());
}

bool ManagedSettings::is_managed(std::string_view name) { return index_of(name) < kNames.size(); }

bool ManagedSettings::follow(const Policy& policy) {
  const auto wanted = std::to_array<std::int32_t>({milliseconds(policy.statement_timeout),
                                                   milliseconds(policy.lock_timeout),
                                                   milliseconds(policy.idle_in_transaction_timeout),
                                                   policy.access == Access::kReadOnly ? 1 : 0});
  bool changed = false;
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    Setting& setting = settings_.at(index);
    const std::int32_t budget = policy.enforced() ? wanted.at(index) : 0;
    if (budget == setting.budget) continue;
    setting.before_reload = setting.budget == 0 ? 0 : setting.initial();
    setting.budget = budget;
    changed = true;
  }
  return changed;
}

void ManagedSettings::add_connection_check() {
  settings_.at(index_of(kConnectionCheck)).budget =
      read_value(kConnectionCheck, kConnectionCheckValue);
}

ManagedSettings::Budgets ManagedSettings::budgets() const {
  Budgets values{};
  std::ranges::transform(settings_, values.begin(), &Setting::budget);
  return values;
}

ManagedSettings::Values ManagedSettings::inject() {
  Values values;
  for (const std::string_view name : names()) {
    Setting& setting = settings_.at(index_of(name));
    setting.injected = setting.initial();
    values.emplace_back(name, print_value(name, setting.injected));
  }
  return values;
}

bool ManagedSettings::survive_reset() const {
  return std::ranges::all_of(settings_, [](const Setting& setting) {
    return !setting.in_use() || setting.injected == setting.initial();
  });
}

std::vector<std::string_view> ManagedSettings::names() const {
  std::vector<std::string_view> names;
  std::ranges::copy_if(kNames, std::back_inserter(names), [&](std::string_view name) {
    return settings_.at(index_of(name)).in_use();
  });
  return names;
}

std::optional<std::string> ManagedSettings::correct(std::string_view name, std::string_view shown,
                                                    Cause cause) const {
  const Setting& setting = settings_.at(index_of(name));
  const std::int32_t value = read_value(name, shown);
  if (cause == Cause::kClientSetIt) {
    return setting.allows(value) ? std::nullopt : std::optional(print_value(name, setting.budget));
  }
  const bool left_over =
      value != 0 && (value == setting.injected || value == setting.before_reload);
  if (value == setting.initial() || (setting.allows(value) && !left_over)) return std::nullopt;
  return print_value(name, setting.initial());
}

}  // namespace pgtether
