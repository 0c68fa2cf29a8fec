#include "config/starter.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <yaml-cpp/emitter.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>

#include "config/keys.h"
#include "config/profile.h"
#include "config/url.h"

namespace pgtether::config {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHead = R"(# `pgtether check --config FILE` shows all that is in force.

# Keep the password out of this file: put it in ~/.pgpass or PGPASSWORD, or write ${VARIABLE}.
)";

constexpr std::string_view kNoUpstream = R"(# While this is not set, DATABASE_URL serves.
# upstream: postgresql://agent@localhost:5432/shop
)";

constexpr auto kMainBudgets = std::to_array<std::string_view>(
    {"access", "max_rows", "max_bytes", "max_rows_changed", "statement_timeout"});

std::string scalar(const std::string& text) {
  YAML::Emitter yaml;
  yaml << absl::StrReplaceAll(text, {{"${", "$${"}});
  return yaml.c_str();
}

// A relative path would otherwise come to start at the file's folder.
std::string from_anywhere(const std::string& path) {
  const bool stays = path.empty() || path.starts_with("~/") || path == ":memory:";
  return stays ? path : fs::absolute(path).string();
}

std::string url_without_password(const Profile& profile) {
  Url url{.scheme = "postgresql",
          .credentials = absl::StrReplaceAll(percent_encode(profile.user), {{":", "%3A"}}),
          .server = profile.endpoint.is_unix() ? "" : to_string(profile.endpoint),
          .database = percent_encode(profile.database)};
  const auto add = [&](const char* name, std::string_view value) {
    if (!value.empty()) url.parameters.emplace_back(name, percent_encode(value));
  };
  if (profile.endpoint.is_unix()) {
    add("host", fs::path(profile.endpoint.socket_path).parent_path().string());
    add("port", std::to_string(profile.endpoint.port));
  }
  const UpstreamTls& tls = profile.tls;
  if (tls.mode != UpstreamTls{}.mode) {
    add("sslmode", kSslModeNames.at(static_cast<std::size_t>(tls.mode)));
  }
  add("sslrootcert", tls.root_cert == "system" ? tls.root_cert : from_anywhere(tls.root_cert));
  add("sslcert", from_anywhere(tls.cert));
  add("sslkey", from_anywhere(tls.key));
  if (!tls.sni) add("sslsni", "0");
  if (tls.require_channel_binding) add("channel_binding", "require");
  if (profile.connect_timeout != Profile{}.connect_timeout) {
    add("connect_timeout", std::to_string(profile.connect_timeout / std::chrono::seconds(1)));
  }
  add("options", profile.options);
  return to_string(url);
}

std::string settings(const Sources& sources) {
  std::string text;
  for (const auto& key : setting_keys()) {
    const auto flag = sources.flags.find(std::string(key.name));
    if (flag == sources.flags.end() || key.is_secret()) continue;
    const std::string value = key.syntax == "FILE" ? from_anywhere(flag->second) : flag->second;
    text += fmt::format("{}: {}\n", key.name, scalar(value));
  }
  return text;
}

std::string budgets(const Policy& policy) {
  std::string text = "\npolicies:\n  default:\n";
  for (const auto& key : policy_keys()) {
    const std::string value = key.show(policy);
    if (value == key.show(Policy{}) && std::ranges::count(kMainBudgets, key.name) == 0) continue;
    text += fmt::format("    # {}\n    {}: {}\n", key.help, key.name,
                        key.syntax == "YAML" ? "[" + value + "]" : scalar(value));
  }
  return text;
}

}  // namespace

std::string starter_file(const Config& config, const Sources& sources) {
  const std::string upstream =
      config.profiles.empty()
          ? std::string(kNoUpstream)
          : fmt::format("upstream: {}\n", scalar(url_without_password(config.profiles.front())));
  return std::string(kHead) + upstream + settings(sources) +
         budgets(*config.policies.at("default"));
}

}  // namespace pgtether::config
