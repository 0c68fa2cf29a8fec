#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/policy.h"
#include "rules/sql/statement.h"
#include "rules/violation.h"

namespace pgtether {

// The databases of one server that a principal may reach.
struct DatabaseScope {
  [[nodiscard]] bool contains(std::string_view database, const Policy& policy) const;

  // Identifies the server, within which OIDs of databases are unique.
  std::string server;
  std::string default_database;
  std::vector<std::string> patterns;
  // Unless it is empty, a database must match one of these as well.
  std::vector<std::string> required_patterns;
};

// Refuses a statement that creates, copies, alters or drops a database outside `scope`, or that
// would make a database disposable by renaming it.
std::optional<Violation> check_database_names(const sql::Statement& statement,
                                              const DatabaseScope& scope, const Policy& policy);

// For a message, in ASCII, because the name is in the client's encoding.
std::string quote_database_name(std::string_view database);

}  // namespace pgtether
