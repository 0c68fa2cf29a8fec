// The only file that includes CLI11, which is slow to compile.

#include "proxy/cli/command_line.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <utility>

#include "config/keys.h"
#include "config/wording.h"
#include "proxy/cli/commands.h"

namespace pgtether::cli {
namespace {

constexpr const char* kOverview = R"(Examples:
  pgtether exec --access read-write -- claude
  pgtether serve --upstream postgres://localhost:5432 --max-rows 500
  pgtether check --sql 'delete from orders'

`pgtether SUBCOMMAND --help` lists the settings and budgets.)";

constexpr const char* kAboutSettings = R"(
Each setting and budget is also a variable (PGTETHER_MAX_ROWS) and a key in the file (max_rows).
A flag beats a variable, which beats the file. `unlimited` switches a budget off.)";

struct Subcommand {
  const char* name;
  const char* summary;
  int (*run)(const Request&);
  void (*add_options)(CLI::App&, Request&);
  const char* examples;
  // Otherwise it has little use for the keys, and its help leaves them out.
  bool lists_keys = true;
};

void add_exec_options(CLI::App& app, Request& request) {
  app.add_option("--policy", request.policy, "The file's policy to hold the command to.")
      ->type_name("NAME");
  app.add_option("--profile", request.profile, "The profile behind DATABASE_URL, if not the first.")
      ->type_name("NAME");
}

void add_mcp_options(CLI::App& app, Request& request) {
  app.add_option("--principal", request.principal, "The file's principal to act as, if not agent.")
      ->type_name("NAME");
  app.add_option("--policy", request.policy, "The file's policy to use, if not the principal's.")
      ->type_name("NAME");
}

void add_doctor_options(CLI::App& app, Request& request) {
  add_mcp_options(app, request);
  app.add_flag("--json", request.json, "Print the MCP tool's reply, a line for each profile.");
}

void add_check_options(CLI::App& app, Request& request) {
  app.add_option_function<std::string>(
         "--sql", [&](const std::string& sql) { request.sql = sql; },
         "Say what the policy would do with these statements; - reads them from the input.")
      ->type_name("SQL");
  app.add_option("--policy", request.policy, "The policy to ask, if not the default.")
      ->type_name("NAME")
      ->needs("--sql");
}

void add_init_options(CLI::App& app, Request& request) {
  app.add_option("--role", request.role, "The role that the SQL makes, if not agent.")
      ->type_name("NAME");
  app.add_option("--client", request.client,
                 "Print the entry for claude-code, cursor, vscode or codex in place of the SQL.")
      ->type_name("NAME");
}

void add_status_options(CLI::App& app, Request& request) {
  app.add_flag("--json", request.json, "Print all of it as JSON.");
}

void add_kill_options(CLI::App& app, Request& request) {
  CLI::Option* statement =
      app.add_option("--statement", request.statement, "Cancel this statement.")->type_name("ID");
  CLI::Option* session = app.add_option("--session", request.session, "End this session.")
                             ->type_name("ID")
                             ->excludes(statement);
  app.add_option("--principal", request.principal, "End all sessions of this principal.")
      ->type_name("NAME")
      ->excludes(statement, session);
}

void add_pause_options(CLI::App& app, Request& request) {
  app.add_option("--principal", request.principal, "This principal.")->type_name("NAME");
  app.add_flag("--all", request.all, "Everyone.")->excludes("--principal");
}

void add_audit_options(CLI::App& app, Request& request) {
  app.add_option("FILE", request.file, "The audit file; - reads the input.")
      ->type_name("")
      ->required();
  app.add_option("--operation", request.operation, "Tell this MCP operation's story, in Markdown.")
      ->type_name("ID");
}

constexpr auto kSubcommands = std::to_array<Subcommand>({
    {"serve", "Run the proxy.", serve, [](CLI::App&, Request&) {}, R"(
  pgtether serve --upstream postgres://localhost:5432
  pgtether serve --upstream postgres://app@db/shop --secret-file agent.secret --listen :6433
  pgtether serve --config pgtether.yaml
)"},
    {"exec", "Run the COMMAND after -- with a budgeted DATABASE_URL and no real password.", exec,
     add_exec_options, R"(
  pgtether exec -- psql
  pgtether exec --access read-write -- claude
  pgtether exec --access schema --databases 'test_*' -- pytest
)"},
    {"mcp", "Serve MCP on the standard input and output. It needs no running proxy.", mcp,
     add_mcp_options, R"(
  pgtether mcp --upstream postgres://agent@localhost/shop
  pgtether mcp --config pgtether.yaml --principal analyst
)"},
    {"doctor", "Check the connection, the budgets in force and the role's privileges.", doctor,
     add_doctor_options, R"(
  pgtether doctor --upstream postgres://agent@localhost/shop
  pgtether doctor --config pgtether.yaml --principal analyst --json
)"},
    {"check", "Show the configuration in force, or what it would do with some SQL.", check,
     add_check_options, R"(
  pgtether check --config pgtether.yaml
  pgtether check --sql 'delete from orders'
  pgtether check --config pgtether.yaml --policy migrate --sql - <migration.sql
)"},
    {"init", "Write pgtether.yaml, and print the SQL for a least-privilege role.", init,
     add_init_options, R"(
  pgtether init --upstream postgres://agent@localhost/shop
  pgtether init --config dev.yaml --access schema --role builder >role.sql
  pgtether init --client claude-code
)"},
    {"status", "Show a running proxy's sessions, budgets, quotas and recent trips.", status,
     add_status_options, R"(
  pgtether status --config pgtether.yaml
  pgtether status --http 127.0.0.1:8433 --admin-token-file admin.token --json
)",
     false},
    {"kill", "Cancel a statement, or end a session or all of a principal's.", kill_work,
     add_kill_options, R"(
  pgtether kill --config pgtether.yaml --statement 5c1f0b9e7a3d246800000007
  pgtether kill --http 127.0.0.1:8433 --admin-token-file admin.token --principal analyst
)",
     false},
    {"pause", "Refuse new statements, except COMMIT and ROLLBACK.", pause_work, add_pause_options,
     R"(
  pgtether pause --config pgtether.yaml --principal analyst
  pgtether pause --http 127.0.0.1:8433 --admin-token-file admin.token --all
)",
     false},
    {"resume", "Lift a pause.", resume_work, add_pause_options, R"(
  pgtether resume --config pgtether.yaml --principal analyst
  pgtether resume --http 127.0.0.1:8433 --admin-token-file admin.token --all
)",
     false},
    {"audit", "Summarise an audit file by principal, budget and digest.", audit, add_audit_options,
     R"(
  pgtether audit audit.jsonl
  pgtether audit audit.jsonl --operation 9f2c41d07be35a68
  zcat audit.jsonl.*.gz | pgtether audit -
)",
     false},
});

absl::Status usage_error(const std::string& cause) { return absl::InvalidArgumentError(cause); }

template <typename Target>
void add_keys(CLI::App& app, const char* group, config::Keys<Target> keys) {
  for (const auto& key : keys) {
    if (!key.has_flag()) continue;
    const std::string help = absl::StrReplaceAll(std::string(key.help), {{"`", ""}});
    CLI::Option* option = key.is_switch() ? app.add_flag(key.flag())->description(help)
                                          : app.add_option(key.flag())->description(help);
    option->group(group)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (key.is_switch()) continue;
    const std::string usual = key.show(Target{});
    option->option_text(
        fmt::format(fmt::runtime(usual.empty() ? "{}" : "{} [{}]"), key.syntax, usual));
  }
}

void declare(CLI::App& app, Request& request, std::span<const std::string> arguments) {
  app.set_version_flag("--version", "pgtether " PGTETHER_VERSION);
  app.get_formatter()->column_width(42);
  // CLI11's own complaint about a stray argument repeats it, and it may be a connection string.
  app.allow_extras();
  app.require_subcommand(0, 1);
  for (const Subcommand& subcommand : kSubcommands) {
    CLI::App& options = *app.add_subcommand(subcommand.name, subcommand.summary);
    // CLI11 compares each new option with all the others, which for every subcommand takes 5 ms.
    if (std::ranges::find(arguments, subcommand.name) == arguments.end()) continue;
    options.add_option("--config", request.sources.file, "A YAML file; also PGTETHER_CONFIG.")
        ->type_name("FILE")
        ->check([](const std::string& path) { return path.empty() ? "is empty" : ""; });
    subcommand.add_options(options, request);
    // CLI11 hides the group that has no name.
    add_keys(options, subcommand.lists_keys ? "Settings" : "", config::setting_keys());
    add_keys(options, subcommand.lists_keys ? "Budgets of the default policy" : "",
             config::policy_keys());
    options.footer(std::string("Examples:") + subcommand.examples +
                   (subcommand.lists_keys ? kAboutSettings : ""));
  }
  app.footer(kOverview);
}

// CLI11 wants them last first, and would read "--secret=" as "--secret" and take the next one.
std::vector<std::string> for_cli11(std::span<const std::string> arguments) {
  std::vector<std::string> result;
  for (const std::string& argument : arguments) {
    if (argument.starts_with("--") && argument.find('=') == argument.size() - 1) {
      result.insert(result.end(), {argument.substr(0, argument.size() - 1), ""});
    } else {
      result.push_back(argument);
    }
  }
  std::ranges::reverse(result);
  return result;
}

std::vector<std::string> flag_names(const CLI::App& options) {
  std::vector<std::string> names;
  for (const CLI::Option* option : options.get_options()) names.push_back(option->get_name());
  return names;
}

absl::Status check_subcommand(const CLI::App& app) {
  if (app.remaining().empty()) return absl::OkStatus();
  const std::string word = app.remaining().front();
  std::vector<std::string> names;
  std::ranges::transform(kSubcommands, std::back_inserter(names), &Subcommand::name);
  if (word.starts_with('-')) {
    return usage_error("the subcommand comes before its flags; choose from " +
                       absl::StrJoin(names, ", "));
  }
  return usage_error(
      fmt::format("{} is not a subcommand; {}", config::quote(word), config::suggest(word, names)));
}

absl::Status check_leftovers(const CLI::App& options, const Request& request) {
  const bool takes_command = options.get_name() == "exec";
  const std::vector<std::string> leftovers = options.remaining();
  if (!leftovers.empty() && leftovers.front().starts_with("--")) {
    const std::string flag = leftovers.front().substr(0, leftovers.front().find('='));
    return usage_error(fmt::format("unknown flag {}; {}", config::quote(flag),
                                   config::suggest(flag, flag_names(options))));
  }
  if (takes_command && (!leftovers.empty() || request.command.empty())) {
    return usage_error("exec takes its command after --, as in: pgtether exec -- psql");
  }
  if (options.get_name() == "audit" && !leftovers.empty()) {
    return usage_error("audit takes one file; for several, use: cat FILE... | pgtether audit -");
  }
  if (!takes_command && (!leftovers.empty() || !request.command.empty())) {
    return usage_error(fmt::format(
        "{} takes only flags; give the database as --upstream URL, and a file as --config FILE",
        options.get_name()));
  }
  return absl::OkStatus();
}

// A repeated flag adds to a list, and otherwise replaces what it said before.
absl::Status collect_flags(const CLI::App& options, config::Sources& sources) {
  const std::vector<std::string> names = flag_names(options);
  for (const config::KeyInfo& key : config::flag_keys()) {
    const std::vector<std::string>& values = options.get_option(key.flag())->results();
    if (values.empty()) continue;
    // As in "--secret $UNSET --tls-require".
    if (std::ranges::count(names, values.back().substr(0, values.back().find('='))) > 0) {
      return usage_error(key.flag() + ": has no value");
    }
    sources.flags[std::string(key.name)] =
        key.is_list() ? absl::StrJoin(values, ",") : values.back();
  }
  return absl::OkStatus();
}

}  // namespace

int run(std::vector<std::string> arguments, config::Environment environment) {
  Request request{.sources = {.environment = std::move(environment)}};
  if (const auto dashes = std::ranges::find(arguments, "--"); dashes != arguments.end()) {
    request.command.assign(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
  }

  CLI::App app("Budgets on rows, bytes and time, between any client and PostgreSQL.", "pgtether");
  declare(app, request, arguments);
  try {
    app.parse(for_cli11(arguments));
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return fail(usage_error(error.what()), kExitUsage);
  }
  if (const auto status = check_subcommand(app); !status.ok()) return fail(status, kExitUsage);

  for (const Subcommand& subcommand : kSubcommands) {
    const CLI::App& options = *app.get_subcommand(subcommand.name);
    if (!options.parsed()) continue;
    absl::Status status = collect_flags(options, request.sources);
    status.Update(check_leftovers(options, request));
    return status.ok() ? subcommand.run(request) : fail(status, kExitUsage);
  }
  fmt::print(stderr, "{}", app.help());
  return kExitUsage;
}

}  // namespace pgtether::cli
