#include "rules/sql/databases.h"

#include <string>

namespace pgtether::sql {
namespace {

void take_database_name(Reading& reading) {
  reading.statement.databases.push_back(reading.take_name());
}

// The value of an option is a name or a string. A string with escapes yields an empty name.
void take_template_name(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  tokens.accept('=');
  if (tokens.accept("default")) return;
  const std::string name = tokens.current().is_name()
                               ? reading.take_name()
                               : std::string(plain_string(tokens.take()).value_or(""));
  if (name != "template0" && name != "template1") reading.statement.databases.push_back(name);
}

}  // namespace

void read_create_database(Reading& reading) {
  reading.demands.require(Access::kSchema, "CREATE DATABASE");
  reading.statement.kind = Kind::kCreateDatabase;
  reading.statement.commits_itself = true;
  take_database_name(reading);
  while (!reading.tokens.done()) {
    if (reading.take_name() == "template") take_template_name(reading);
  }
}

void read_alter_database(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  reading.demands.require(Access::kSchema, "ALTER DATABASE");
  take_database_name(reading);
  if (tokens.accept("rename to")) {
    reading.statement.kind = Kind::kRenameDatabase;
    take_database_name(reading);
  } else if (tokens.accept_any("set tablespace", "with tablespace", "tablespace")) {
    reading.statement.commits_itself = true;
  } else if (tokens.current().is_any("set", "reset")) {
    reading.demands.require(Access::kUnrestricted, "ALTER DATABASE", tokens.current().text);
    reading.statement.outlasts_discard = true;
  }
}

void read_drop_database(Reading& reading) {
  reading.demands.require(Access::kSchema, "DROP DATABASE");
  reading.statement.kind = Kind::kDropDatabase;
  reading.statement.commits_itself = true;
  reading.tokens.accept("if exists");
  take_database_name(reading);
}

void read_granted_databases(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  // A table can be named "database" too.
  const Token next = tokens.following();
  if (!next.is_name() || next.is_any("to", "from") || !tokens.accept("database")) return;
  do {
    take_database_name(reading);
  } while (tokens.accept(','));
}

}  // namespace pgtether::sql
