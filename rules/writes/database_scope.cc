#include "rules/writes/database_scope.h"

#include <fmt/format.h>

#include <algorithm>

#include "rules/name_patterns.h"

namespace pgtether {

bool DatabaseScope::contains(std::string_view database, const Policy& policy) const {
  // The server reads an empty name as the user's name, which no pattern was compared with.
  if (database.empty()) return false;
  if (!required_patterns.empty() && !matches_any_pattern(required_patterns, database)) return false;
  return database == default_database || matches_any_pattern(patterns, database) ||
         matches_any_pattern(policy.disposable_databases, database);
}

std::optional<Violation> check_database_names(const sql::Statement& statement,
                                              const DatabaseScope& scope, const Policy& policy) {
  const std::vector<std::string>& names = statement.databases;
  for (const std::string& name : names) {
    if (scope.contains(name, policy)) continue;
    return Violation{
        Code::kStatementDenied,
        fmt::format("pgtether: database {} is not one that this principal may reach, so it "
                    "may not create, copy, alter or drop it; check the name, or ask the "
                    "user to add it to `databases`",
                    quote_database_name(name))};
  }
  const auto is_disposable = [&](const std::string& name) {
    return matches_any_pattern(policy.disposable_databases, name);
  };
  // A routine's body lists the names of all its commands, of which any two may be a RENAME.
  const bool may_rename =
      statement.kind == sql::Kind::kRenameDatabase || statement.kind == sql::Kind::kOther;
  const auto protected_name = std::ranges::find_if_not(names, is_disposable);
  if (!may_rename || std::none_of(protected_name, names.end(), is_disposable)) return std::nullopt;
  return Violation{Code::kStatementDenied,
                   fmt::format("pgtether: renaming database {} would make it one of "
                               "disposable_databases and so lift its write budgets; ask the user",
                               quote_database_name(*protected_name))};
}

std::string quote_database_name(std::string_view database) {
  std::string name(database);
  std::ranges::replace_if(name, [](char byte) { return byte < ' ' || byte > '~'; }, '?');
  return '"' + name + '"';
}

}  // namespace pgtether
