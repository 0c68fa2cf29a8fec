#include "config/least_privilege.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

namespace pgtether::config {
namespace {

// No name stands in a comment, where a line break in it would start a statement. pg_read_all_data
// would be shorter, but it reaches every database and the password hashes.
constexpr std::string_view kGrants = R"(-- A role for {access} access.
-- Run this as an administrator, connected to the database that it names.
create role {role} login;  -- then give it a password: \password in psql
grant {on_database} on database {database} to {role};

-- Repeat the rest for each further schema, or name single tables instead.
grant {on_schema} on schema public to {role};
grant {on_tables} on all tables in schema public to {role};
grant {on_sequences} on all sequences in schema public to {role};
-- These cover what you create later. Add FOR ROLE if another role runs your migrations.
alter default privileges in schema public grant {on_tables} on tables to {role};
alter default privileges in schema public grant {on_sequences} on sequences to {role};
)";

constexpr std::string_view kAboutOwnership = R"(
-- Only its owner may alter or drop a table. To allow that for those that exist, grant the owning
-- role to this one. Roles, files and server settings take further rights, which are not given here.
)";

struct Privileges {
  std::string_view database;
  std::string_view schema;
  std::string_view tables;
  std::string_view sequences;
};

Privileges privileges_for(Access access) {
  if (access == Access::kReadOnly) return {"connect", "usage", "select", "select"};
  if (access == Access::kReadWrite) {
    return {"connect, temporary", "usage", "select, insert, update, delete", "select, usage"};
  }
  return {"connect, temporary, create", "usage, create", "all", "all"};
}

std::string identifier(std::string_view name) {
  return fmt::format("\"{}\"", absl::StrReplaceAll(std::string(name), {{"\"", "\"\""}}));
}

}  // namespace

std::string least_privilege_sql(std::string_view role, std::string_view database, Access access) {
  const Privileges on = privileges_for(access);
  std::string sql =
      fmt::format(kGrants, fmt::arg("access", to_string(access)),
                  fmt::arg("role", identifier(role)), fmt::arg("database", identifier(database)),
                  fmt::arg("on_database", on.database), fmt::arg("on_schema", on.schema),
                  fmt::arg("on_tables", on.tables), fmt::arg("on_sequences", on.sequences));
  if (access >= Access::kSchema) sql += kAboutOwnership;
  return sql;
}

}  // namespace pgtether::config
