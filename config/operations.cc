#include "config/operations.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "config/load.h"
#include "config/wording.h"
#include "rules/digest.h"
#include "rules/sql/relations.h"
#include "rules/sql/statement.h"
#include "rules/sql/token_stream.h"

namespace pgtether::config {
namespace {

constexpr auto kBuiltInTools = std::to_array<std::string_view>(
    {"run_sql", "get_results", "cancel_query", "describe_schema", "explain_query", "doctor",
     "list_profiles", "run_write", "export_query", "clone_database", "delete_database",
     "list_extensions"});
// These steer a call, whatever its tool.
constexpr auto kBuiltInArguments = std::to_array<std::string_view>(
    {"profile", "page_rows", "page_bytes", "require_complete", "async"});

// What every MCP client takes as the name of a tool or an argument.
void check_name(std::string_view name, std::span<const std::string_view> taken,
                const Value& blamed) {
  const auto is_plain = [](unsigned char byte) { return absl::ascii_isalnum(byte) || byte == '_'; };
  if (name.size() > sql::Name::kMaxBytes || !std::ranges::all_of(name, is_plain)) {
    blamed.fail("a name has up to 63 letters, digits and underscores");
  }
  if (std::ranges::count(taken, name) > 0) {
    blamed.fail(fmt::format("pgtether has its own use for the name {}", name));
  }
}

void check_parameter_names(const ApprovedOperation& operation, const Value& entry) {
  for (const OperationParameter& parameter : operation.parameters) {
    const Value& list = *entry.find("parameters");
    check_name(parameter.name, kBuiltInArguments, list);
    if (std::ranges::count(operation.parameters, parameter.name, &OperationParameter::name) > 1) {
      list.fail("two are named " + parameter.name);
    }
  }
}

void check_is_one_read(std::string_view text, const Value& blamed) {
  const Policy policy;
  sql::StatementReader reader(text, {}, policy);
  const std::optional<sql::Statement> facts = reader.next();
  if (!facts || !reader.at_end()) blamed.fail("must be one statement");
  const bool writes = facts->refusal && facts->refusal->code == Code::kReadonlyViolation;
  if (writes ||
      !sql::TokenStream(text, {}).current().is_any("select", "with", "values", "table", '(')) {
    blamed.fail("must be a query that only reads");
  }
}

// A tenant that the SQL forgot to use would show every tenant's rows.
void check_and_trim_sql(ApprovedOperation& operation, const Value& blamed) {
  check_is_one_read(operation.sql, blamed);
  std::vector<bool> used(operation.parameters.size());
  sql::TokenStream tokens(operation.sql, {});
  while (!tokens.done()) {
    const sql::Token token = tokens.take();
    if (token.kind != sql::TokenKind::kParameter) continue;
    std::size_t number = 0;
    if (!absl::SimpleAtoi(std::string(token.text.substr(1)), &number) || number == 0 ||
        number > used.size()) {
      blamed.fail(fmt::format("uses {}, but parameters lists {}", token.text, used.size()));
    }
    used[number - 1] = true;
  }
  if (tokens.current().kind == sql::TokenKind::kUnreadable) {
    blamed.fail("has a string, name or comment that does not end");
  }
  for (std::size_t index = 0; index < used.size(); ++index) {
    if (used[index]) continue;
    blamed.fail(fmt::format("does not use ${} ({})", index + 1, operation.parameters[index].name));
  }
  operation.sql.resize(tokens.taken_end());
}

}  // namespace

std::shared_ptr<const ApprovedOperation> read_operation(const Value& entry, const Config& config) {
  ApprovedOperation operation{.name = entry.key};
  check_name(operation.name, kBuiltInTools, entry);
  read_keys(entry, operation_keys(), operation);
  if (operation.sql.empty() || operation.description.empty()) {
    entry.fail("an operation needs sql and a description");
  }
  check_parameter_names(operation, entry);
  check_and_trim_sql(operation, *entry.find("sql"));

  const std::vector<std::string> profiles = profile_names(config);
  if (!operation.profile.empty() && std::ranges::count(profiles, operation.profile) == 0) {
    entry.find("profile")->reject("is not a profile; " + suggest(operation.profile, profiles));
  }

  operation.relations = sql::relations_in(operation.sql);
  std::string definition = operation.name;
  for (const auto& key : operation_keys()) definition += '\0' + key.show(operation);
  operation.version = short_digest(definition);
  return std::make_shared<const ApprovedOperation>(std::move(operation));
}

void check_operations_exist(const Value& policy, const Config& config) {
  const Value* list = policy.find("operations");
  if (list == nullptr) return;
  std::vector<std::string> names;
  names.reserve(config.operations.size());
  for (const auto& operation : config.operations) names.push_back(operation->name);
  for (const Value& item : list->items()) {
    const std::string name = item.text();
    if (name.find_first_of("*?") == std::string::npos && std::ranges::count(names, name) == 0) {
      item.reject("is not an operation; " + suggest(name, names));
    }
  }
}

}  // namespace pgtether::config
