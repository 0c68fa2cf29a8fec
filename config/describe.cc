#include "config/describe.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <string_view>

#include "config/exports.h"
#include "config/keys.h"
#include "config/operations.h"
#include "config/profile.h"
#include "config/sandbox_keys.h"

namespace pgtether::config {
namespace {

constexpr std::string_view kInSection = "    ";

std::string line(std::string_view indent, std::string_view key, std::string_view value) {
  return value.empty() ? "" : fmt::format("{}{}: {}\n", indent, key, value);
}

template <typename Target>
std::string lines(std::string_view indent, Keys<Target> keys, const Target& target) {
  std::string text;
  for (const auto& key : keys) text += line(indent, key.name, key.show(target));
  return text;
}

std::string describe(const Profile& profile) {
  const auto item = [](std::string_view key, std::string_view value) {
    return line(kInSection, key, value);
  };
  return fmt::format("  {}:\n", profile.name) + item("server", to_string(profile.endpoint)) +
         item("user", profile.user) + item("password", profile.password.empty() ? "" : "(hidden)") +
         item("database", profile.database) +
         item("databases", fmt::to_string(fmt::join(profile.databases, ", "))) +
         item("options", profile.options) +
         item("connect_timeout", to_string(profile.connect_timeout)) +
         item("sslmode", kSslModeNames.at(static_cast<std::size_t>(profile.tls.mode))) +
         item("sslrootcert", profile.tls.root_cert) + item("sslcert", profile.tls.cert) +
         item("sslkey", profile.tls.key) +
         item("channel_binding", profile.tls.require_channel_binding ? "require" : "");
}

std::string describe(const Policy& policy) {
  return fmt::format("  {}:\n", policy.name) + lines(kInSection, policy_keys(), policy);
}

std::string describe(const Principal& principal) {
  return fmt::format("  {}:\n", principal.name) +
         line(kInSection, "policy", principal.policy->name) +
         lines(kInSection, principal_keys(), PrincipalDraft{principal});
}

std::string describe(ApprovedOperation operation) {
  for (std::string* text : {&operation.sql, &operation.description}) {
    absl::StrReplaceAll({{"\n", "\n      "}}, text);
  }
  return fmt::format("  {}:\n", operation.name) + lines(kInSection, operation_keys(), operation);
}

std::string code(std::string_view text) { return text.empty() ? "" : fmt::format("`{}`", text); }

// For the keys that are also flags and variables.
template <typename Target>
std::string full_table(Keys<Target> keys) {
  std::string table =
      "| Key | Flag, variable | Value | Default | Meaning |\n|---|---|---|---|---|\n";
  for (const auto& key : keys) {
    const std::string spellings =
        key.has_flag() ? fmt::format("`{}`<br>`{}`", key.flag(), key.variable()) : "";
    table += fmt::format("| `{}` | {} | {} | {} | {} |\n", key.name, spellings, key.syntax,
                         code(key.show(Target{})), key.help);
  }
  return table;
}

template <typename Target>
std::string short_table(Keys<Target> keys) {
  std::string table = "| Key | Value | Meaning |\n|---|---|---|\n";
  for (const auto& key : keys) {
    table += fmt::format("| `{}` | {} | {} |\n", key.name, key.syntax, key.help);
  }
  return table;
}

}  // namespace

std::string describe(const Config& config) {
  std::string text = lines("", setting_keys(), Draft{config});
  text += config.profiles.empty() ? "\nprofiles: none\n" : "\nprofiles:\n";
  for (const Profile& profile : config.profiles) text += describe(profile);
  text += describe_export_links(config);
  if (config.sandboxes) {
    text += "\nsandboxes:\n" + line("  ", "profile", config.sandboxes->target.name) +
            lines("  ", sandbox_keys(), SandboxesDraft{*config.sandboxes});
  }

  text += "\npolicies:\n" + describe(*config.policies.at("default"));
  for (const auto& [name, policy] : config.policies) {
    if (name != "default") text += describe(*policy);
  }

  if (!config.operations.empty()) text += "\noperations:\n";
  for (const auto& operation : config.operations) text += describe(*operation);

  text += config.principals.empty() ? "\nprincipals: none\n" : "\nprincipals:\n";
  for (const Principal& principal : config.principals) text += describe(principal);
  return text;
}

std::string refresh_reference(const std::string& page) {
  const std::map<std::string, std::string> tables = {
      {"<!-- keys: settings -->", full_table(setting_keys())},
      {"<!-- keys: policy -->", full_table(policy_keys())},
      {"<!-- keys: quota -->", short_table(quota_keys())},
      {"<!-- keys: export link -->", short_table(export_link_keys())},
      {"<!-- keys: operation -->", short_table(operation_keys())},
      {"<!-- keys: parameter -->", short_table(parameter_keys())},
      {"<!-- keys: profile -->", short_table(profile_keys())},
      {"<!-- keys: sandboxes -->", short_table(sandbox_keys())},
      {"<!-- keys: principal -->", short_table(principal_keys())},
  };
  std::string fresh;
  bool in_old_table = false;
  for (const std::string& text : std::vector<std::string>(absl::StrSplit(page, '\n'))) {
    if (in_old_table && text.starts_with('|')) continue;
    fresh += text + '\n';
    in_old_table = tables.contains(text);
    if (in_old_table) fresh += tables.at(text);
  }
  fresh.pop_back();
  return fresh;
}

}  // namespace pgtether::config
