#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <string>

#include "config/describe.h"
#include "config/sql_check.h"
#include "config/warnings.h"
#include "proxy/cli/commands.h"

namespace pgtether::cli {
namespace {

// It stops once it has more than `most`.
std::string read_input(Bytes most) {
  std::string text;
  for (std::istreambuf_iterator<char> next(std::cin), end; next != end && text.size() <= most.value;
       ++next) {
    text += *next;
  }
  return text;
}

// That of the principal of `exec` and `mcp`, at the first profile.
DatabaseScope get_default_database_scope(const Config& config) {
  if (config.profiles.empty()) return {.patterns = {"*"}};
  const Profile& profile = config.profiles.front();
  return {.default_database = profile.database, .patterns = profile.databases};
}

int run_sql_check(const Request& request, const Config& config) {
  const auto policy = policy_named(config, request.policy.empty() ? "default" : request.policy);
  if (!policy.ok()) return fail(policy.status(), kExitUsage);
  const std::string sql = request.sql == "-" ? read_input(config.max_message_size) : *request.sql;
  if (sql.size() > config.max_message_size.value) {
    say(fmt::format("--sql: the text is longer than max_message_size ({})",
                    to_string(config.max_message_size)));
    return kExitUsage;
  }
  const config::SqlCheck result =
      config::check_sql(sql, *policy, get_default_database_scope(config));
  if (result.text.empty()) {
    return fail(absl::InvalidArgumentError("--sql: there is no statement"), kExitUsage);
  }
  fmt::print("{}", result.text);
  return result.any_refused ? kExitFailure : 0;
}

}  // namespace

int check(const Request& request) {
  const auto loaded = config::load(request.sources);
  if (!loaded.ok()) return fail(loaded.status(), kExitUsage);
  if (request.sql) return run_sql_check(request, *loaded);

  fmt::print("{}", config::describe(*loaded));
  std::fflush(stdout);
  for (const std::string& warning : config::warnings(*loaded, std::chrono::system_clock::now())) {
    say("warning: " + warning);
  }
  return 0;
}

}  // namespace pgtether::cli
