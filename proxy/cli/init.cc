#include <absl/strings/match.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

#include "config/keys.h"
#include "config/least_privilege.h"
#include "config/starter.h"
#include "config/wording.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/process.h"

namespace pgtether::cli {
namespace {

namespace fs = std::filesystem;

struct McpClient {
  std::string_view name;
  std::string_view file;
  // With places for the program and its arguments. TOML spells both as JSON does.
  std::string_view entry;
};

constexpr std::string_view kUsualEntry = R"({{
  "mcpServers": {{
    "pgtether": {{"command": {}, "args": {}}}
  }}
}}
)";

constexpr auto kClients = std::to_array<McpClient>({
    {"claude-code", ".mcp.json", kUsualEntry},
    {"cursor", ".cursor/mcp.json", kUsualEntry},
    {"vscode", ".vscode/mcp.json", R"({{
  "servers": {{
    "pgtether": {{"type": "stdio", "command": {}, "args": {}}}
  }}
}}
)"},
    {"codex", "~/.codex/config.toml", "[mcp_servers.pgtether]\ncommand = {}\nargs = {}\n"},
});

absl::StatusOr<const McpClient*> client_named(const std::string& name) {
  if (name.empty()) return nullptr;
  std::vector<std::string> names;
  for (const McpClient& client : kClients) {
    if (client.name == name) return &client;
    names.emplace_back(client.name);
  }
  return absl::InvalidArgumentError(fmt::format("--client: {} is not a known client; {}",
                                                config::quote(name), config::suggest(name, names)));
}

absl::Status write_new_file(const std::string& path, const std::string& text) {
  std::FILE* file = std::fopen(path.c_str(), "wx");
  if (file != nullptr) {
    const bool written = std::fputs(text.c_str(), file) != EOF;
    if (std::fclose(file) == 0 && written) return absl::OkStatus();
  }
  return absl::ErrnoToStatus(errno, "cannot write " + config::show_path(path));
}

absl::StatusOr<Config> create(const std::string& path, config::Sources sources) {
  for (const config::KeyInfo& key : config::flag_keys()) {
    const auto flag = sources.flags.find(std::string(key.name));
    if (flag == sources.flags.end() || key.name == "upstream") continue;
    if (key.is_secret() || absl::StrContains(flag->second, "://")) {
      return absl::InvalidArgumentError(fmt::format(
          "{}: init writes nothing that may be secret; set {} when you run pgtether, or add {} to "
          "the file yourself",
          key.flag(), key.variable(), key.name));
    }
  }
  sources.file.clear();
  sources.environment.erase("PGTETHER_CONFIG");
  auto loaded = config::load(sources);
  if (!loaded.ok()) return loaded;
  absl::Status status = write_new_file(path, config::starter_file(*loaded, sources));
  if (!status.ok()) return status;
  say("wrote " + path);
  if (!loaded->profiles.empty() && !loaded->profiles.front().password.empty()) {
    say("the password is not in it; pgtether looks for that in ~/.pgpass and PGPASSWORD");
  }
  return loaded;
}

absl::StatusOr<Config> keep(const std::string& path, config::Sources sources) {
  if (!sources.flags.empty()) {
    return absl::InvalidArgumentError(fmt::format(
        "{} exists; edit it, or name another file with --config", config::show_path(path)));
  }
  say(path + " exists, and stays as it is");
  sources.file = path;
  return config::load(sources);
}

// With whole paths, because a client starts the program with a folder and PATH of its own.
void print_entry(const McpClient& client, const std::string& path) {
  const nlohmann::json program = own_program();
  const nlohmann::json arguments = {"mcp", "--config", fs::absolute(path).lexically_normal()};
  say(fmt::format("add this to {}", client.file));
  fmt::print(fmt::runtime(client.entry), program.dump(), arguments.dump());
}

void print_grants(const Config& config, const std::string& role) {
  say("to have the database hold the same line, make this role and name it in upstream");
  const std::string database =
      config.profiles.empty() ? "your_database" : config.profiles.front().database;
  fmt::print("{}", config::least_privilege_sql(role.empty() ? "agent" : role, database,
                                               config.policies.at("default")->access));
}

}  // namespace

int init(const Request& request) {
  const auto client = client_named(request.client);
  if (!client.ok()) return fail(client.status(), kExitUsage);

  std::string path = request.sources.file;
  if (path.empty()) path = config::value_of(request.sources.environment, "PGTETHER_CONFIG");
  if (path.empty()) path = "pgtether.yaml";
  std::error_code ignored;
  const auto loaded =
      fs::exists(path, ignored) ? keep(path, request.sources) : create(path, request.sources);
  if (!loaded.ok()) return fail(loaded.status(), kExitUsage);

  if (*client != nullptr) {
    print_entry(**client, path);
  } else {
    print_grants(*loaded, request.role);
  }
  return 0;
}

}  // namespace pgtether::cli
