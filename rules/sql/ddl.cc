#include "rules/sql/ddl.h"

#include <array>
#include <optional>

#include "rules/sql/calls.h"
#include "rules/sql/databases.h"
#include "rules/sql/prepared.h"
#include "rules/sql/query.h"
#include "rules/sql/routines.h"
#include "rules/sql/targets.h"
#include "rules/sql/words.h"

namespace pgtether::sql {
namespace {

// Roles, and objects that reach files, programs or other servers.
constexpr auto kServerObjects = std::to_array<std::string_view>({
    "user mapping",
    "role",
    "user",
    "group",
    "owned",
    "system",
    "tablespace",
    "server",
    "foreign data wrapper",
    "foreign table",
    "subscription",
    "language",
    "procedural language",
    "trusted language",
    "trusted procedural language",
});

constexpr auto kRelations = std::to_array<std::string_view>({"table", "index", "view", "sequence"});

template <std::size_t N>
std::optional<std::string_view> accept_one_of(TokenStream& tokens,
                                              const std::array<std::string_view, N>& phrases) {
  for (const std::string_view phrase : phrases) {
    if (tokens.accept(phrase)) return phrase;
  }
  return std::nullopt;
}

bool extension_reaches_outside(std::string_view name) {
  static const WordSet kNames(
      "adminpack aws_lambda aws_s3 dblink http pg_background pg_cron pg_net pg_surgery pljava "
      "plluau plr plsh pltclu");
  return kNames.contains(name) || name.ends_with("_fdw") || name.ends_with("plperlu") ||
         name.find("plpython") != std::string_view::npos;
}

// For an object that no rule is more specific about.
void read_other_object(Reading& reading, std::string_view verb) {
  TokenStream& tokens = reading.tokens;
  if (const auto object = accept_one_of(tokens, kServerObjects)) {
    reading.demands.require(Access::kUnrestricted, verb, *object);
    // Storing a custom setting for a role also defines it in this session.
    reading.statement.outlasts_discard = verb == "ALTER";
    reading.statement.commits_itself = object == "system" || object == "subscription" ||
                                       (object == "tablespace" && verb != "ALTER");
    return;
  }
  const Token object = tokens.current();
  reading.demands.require(Access::kSchema, verb,
                          object.kind == TokenKind::kWord ? object.text : "");
}

void read_create_table(Reading& reading, bool temporary, std::string_view object) {
  TokenStream& tokens = reading.tokens;
  tokens.accept("if not exists");
  read_new_relation(reading, temporary, "CREATE", object);
  TokenStream source = tokens;
  if (!source.skip_past("as")) return;
  tokens = source;
  if (tokens.accept("execute")) {
    read_execute(reading);
    reading.statement.execution = Execution::kWraps;
  } else {
    read_query(reading);
    if (reading.statement.plannable)
      reading.statement.plannable->span = reading.span_from(reading.command_start);
  }
  reading.is_read = false;
  reading.statement.routine = Routine::kNone;
}

void read_create_index(Reading& reading) {
  reading.statement.commits_itself = reading.tokens.accept("concurrently");
  reading.tokens.skip_past("on");
  read_existing_relations(reading, "CREATE INDEX");
}

void read_create_extension(Reading& reading) {
  reading.tokens.accept("if not exists");
  reading.demands.require(Access::kSchema, "CREATE EXTENSION");
  if (extension_reaches_outside(reading.take_name())) {
    reading.demands.require_unrestricted("an extension that reaches files, programs or servers");
  }
}

// The actions of a rule are in parentheses, with semicolons between them.
void read_create_rule(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  reading.demands.require(Access::kSchema, "CREATE RULE");
  std::size_t depth = 0;
  while (!tokens.done() || (depth > 0 && tokens.cross_semicolon())) {
    if (tokens.at('(')) ++depth;
    if (tokens.at(')') && depth > 0) --depth;
    read_past_token(reading);
  }
}

// Some definitions name a function without parentheses, and would give it a second name.
void read_names_as_functions(Reading& reading) {
  TokenStream tokens = reading.tokens;
  while (!tokens.done()) {
    if (!tokens.take().is('=')) continue;
    check_function(reading, tokens.name_of(tokens.take_qualified_name().name).view(),
                   Notation::kCall);
  }
}

// Consumes the tokens up to the next comma outside parentheses and brackets.
bool expression_refers_to(TokenStream& tokens, const Name& column) {
  bool is_found = false;
  for (int depth = 0; !tokens.done() && (depth > 0 || !tokens.at(','));) {
    // The name of a type can be the same as the column's.
    if (tokens.accept("as") || (tokens.accept(':') && tokens.accept(':'))) {
      tokens.take_qualified_name();
      continue;
    }
    const Token token = tokens.take();
    if (token.is_any('(', '[')) ++depth;
    if (token.is_any(')', ']')) --depth;
    is_found |= token.is_name() && tokens.name_of(token) == column.view();
  }
  return is_found;
}

// ALTER [COLUMN] name [SET DATA] TYPE … USING NULL loses the values just as DROP COLUMN does.
void read_overwritten_columns(Reading& reading) {
  TokenStream tokens = reading.tokens;
  while (tokens.skip_past("alter")) {
    tokens.accept("column");
    const Name column = tokens.name_of(tokens.take());
    if (!tokens.accept_any("type", "set data type")) continue;
    while (!tokens.done() && !tokens.at(',') && !tokens.at("using")) tokens.skip();
    if (tokens.accept("using") && !expression_refers_to(tokens, column)) {
      reading.statement.overwritten_columns.emplace_back(column.view());
      reading.statement.is_destructive_ddl = true;
    }
  }
}

void read_privileges(Reading& reading, std::string_view verb) {
  // Without ON, it is membership of a role that is granted.
  TokenStream grantees = reading.tokens;
  if (!reading.tokens.skip_past("on") && grantees.skip_past(verb == "GRANT" ? "to" : "from")) {
    reading.demands.require(Access::kUnrestricted, verb, "ROLE");
  } else if (reading.tokens.at("parameter") &&
             !reading.tokens.following().is_any("to", "from", ',', '.')) {
    reading.demands.require(Access::kUnrestricted, verb, "ON PARAMETER");
  } else {
    reading.demands.require(Access::kSchema, verb);
    read_granted_databases(reading);
  }
}

}  // namespace

void read_create(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  tokens.accept("or replace");
  const bool temporary = accept_temporary(tokens);
  tokens.accept_any("unlogged", "recursive", "unique");
  const Token object = tokens.current();
  if (tokens.accept("table")) {
    read_create_table(reading, temporary, object.text);
  } else if (tokens.accept("materialized view")) {
    read_create_table(reading, false, "MATERIALIZED VIEW");
  } else if (tokens.accept_any("view", "sequence")) {
    tokens.accept("if not exists");
    read_new_relation(reading, temporary, "CREATE", object.text);
  } else if (tokens.accept("index")) {
    read_create_index(reading);
  } else if (tokens.accept_any("function", "procedure")) {
    reading.demands.require(Access::kSchema, "CREATE", object.text);
    read_create_routine(reading);
  } else if (tokens.accept("extension")) {
    read_create_extension(reading);
  } else if (tokens.accept("database")) {
    read_create_database(reading);
  } else if (tokens.accept("rule")) {
    read_create_rule(reading);
  } else {
    if (object.is_any("operator", "aggregate")) read_names_as_functions(reading);
    read_other_object(reading, "CREATE");
  }
}

void read_alter(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  reading.statement.is_alter = true;
  reading.statement.is_destructive_ddl = TokenStream(tokens).skip_past("drop");
  const Token object = tokens.current();
  if (accept_one_of(tokens, kRelations)) {
    if (tokens.at("all")) {
      reading.demands.require(Access::kSchema, "ALTER", object.text);
      return;
    }
    tokens.accept("if exists");
    read_existing_relations(reading, "ALTER", object.text);
    read_overwritten_columns(reading);
    if (tokens.accept("detach partition")) {
      tokens.take_qualified_name();
      reading.statement.commits_itself = tokens.at("concurrently");
    }
  } else if (tokens.accept("database")) {
    read_alter_database(reading);
  } else if (tokens.accept_any("function", "procedure", "routine")) {
    reading.demands.require(Access::kSchema, "ALTER", object.text);
    read_alter_routine(reading);
  } else {
    read_other_object(reading, "ALTER");
  }
}

void read_drop(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  reading.statement.is_destructive_ddl = true;
  if (tokens.accept("database")) {
    read_drop_database(reading);
  } else if (const auto object = accept_one_of(tokens, kRelations)) {
    reading.statement.commits_itself = tokens.accept("concurrently");
    tokens.accept("if exists");
    read_existing_relations(reading, "DROP", *object);
  } else {
    read_other_object(reading, "DROP");
  }
}

void read_truncate(Reading& reading) {
  reading.statement.is_truncate = true;
  reading.statement.is_destructive_ddl = true;
  reading.tokens.accept("table");
  read_existing_relations(reading, "TRUNCATE");
}

void read_analyze(Reading& reading) {
  if (reading.tokens.at('(')) reading.tokens.skip();
  reading.tokens.accept("verbose");
  read_existing_relations(reading, "ANALYZE");
}

void read_grant(Reading& reading) { read_privileges(reading, "GRANT"); }
void read_revoke(Reading& reading) { read_privileges(reading, "REVOKE"); }

}  // namespace pgtether::sql
