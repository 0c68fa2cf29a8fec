#include "rules/sql/targets.h"

#include <absl/strings/str_replace.h>

#include <string>
#include <utility>
#include <vector>

#include "rules/sql/catalog_reads.h"
#include "rules/sql/settings.h"
#include "rules/sql/words.h"

namespace pgtether::sql {
namespace {

constexpr std::size_t kMaxNamesToVerify = 64;

bool in_temporary_schema(const TokenStream& tokens, const QualifiedName& relation) {
  return tokens.name_of(relation.qualifier) == "pg_temp";
}

// name [*], ONLY name or ONLY (name)
QualifiedName take_relation(TokenStream& tokens) {
  const bool parenthesized = tokens.accept("only") && tokens.accept('(');
  const QualifiedName relation = tokens.take_qualified_name();
  tokens.accept(parenthesized ? ')' : '*');
  return relation;
}

// ANALYZE may list columns after each name. The parenthesis of CREATE INDEX ends the list, and its
// expressions are left to be searched for calls.
bool accept_next_relation(TokenStream& tokens) {
  TokenStream ahead = tokens;
  if (ahead.at('(')) ahead.skip();
  if (!ahead.accept(',')) return false;
  tokens = ahead;
  return true;
}

}  // namespace

WriteTarget read_write_target(Reading& reading, const Token& verb) {
  TokenStream& tokens = reading.tokens;
  tokens.accept_any("into", "from");
  const bool excludes_children = tokens.at("only");
  const QualifiedName table = take_relation(tokens);
  require_for_write(reading, table, verb.text);
  return {table, excludes_children};
}

UnfilteredWrite describe_unfiltered_write(const TokenStream& tokens, const WriteTarget& target,
                                          const Token& verb) {
  const auto quote_name = [&](const Token& token) {
    const std::string name(tokens.name_of(token).view());
    return '"' + absl::StrReplaceAll(name, {{"\"", "\"\""}}) + '"';
  };
  const QualifiedName& table = target.table;
  return {.table =
              (table.qualified() ? quote_name(table.qualifier) + '.' : "") + quote_name(table.name),
          .is_delete = verb.is("delete"),
          .excludes_children = target.excludes_children};
}

std::vector<std::string> read_assigned_columns(std::string_view text, Dialect dialect) {
  TokenStream tokens(text, dialect);
  tokens.skip_empty_statements();
  if (!tokens.accept("update") || !tokens.skip_past("set")) return {};

  std::vector<std::string> columns;
  const auto take_column = [&] { columns.emplace_back(tokens.name_of(tokens.take()).view()); };
  // FROM can be part of an expression, so it does not end the list. Further tables of a FROM clause
  // then pass for columns, but no column is missed.
  const auto is_at_end = [&] {
    return tokens.done() || tokens.at("where") || tokens.at("returning");
  };
  do {
    if (tokens.accept('(')) {
      do take_column();
      while (tokens.accept(','));
      if (!tokens.accept(')')) return {};
    } else {
      take_column();
    }
    while (!is_at_end() && !tokens.at(',')) tokens.skip();
  } while (tokens.accept(','));
  return columns;
}

void require_for_write(Reading& reading, const QualifiedName& table, std::string_view command) {
  reading.demands.require(Access::kReadWrite, command);
  if (!is_catalog(table, reading.tokens.dialect().encoding)) return;
  if (reading.tokens.name_of(table.name) == "pg_settings") {
    note_opaque_change(reading, "UPDATE pg_settings");
  } else {
    // It would be a way to make a superuser.
    reading.demands.require_unrestricted("a write to a system catalog");
  }
}

void read_select_into(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  // In `INTO temp FROM t`, temp is the table's name.
  TokenStream ahead = tokens;
  const bool temporary = accept_temporary(ahead) && ahead.current().is_name() &&
                         (ahead.at("table") || !is_reserved(ahead.current()));
  if (temporary) tokens = ahead;
  tokens.accept_any("table", "unlogged table");
  read_new_relation(reading, temporary, "SELECT", "INTO");
}

bool accept_temporary(TokenStream& tokens) {
  return tokens.accept_any("temp", "temporary", "local temp", "local temporary", "global temp",
                           "global temporary");
}

void read_new_relation(Reading& reading, bool temporary, std::string_view verb,
                       std::string_view object) {
  const QualifiedName relation = reading.tokens.take_qualified_name();
  temporary = temporary || in_temporary_schema(reading.tokens, relation);
  reading.demands.require(temporary ? Access::kReadWrite : Access::kSchema, verb, object);
}

void read_existing_relations(Reading& reading, std::string_view verb, std::string_view object) {
  TokenStream& tokens = reading.tokens;
  std::vector<std::string> unqualified;
  bool may_be_temporary = true;
  do {
    const QualifiedName relation = take_relation(tokens);
    if (in_temporary_schema(tokens, relation)) continue;
    may_be_temporary = may_be_temporary && relation.name.is_name() && !relation.qualified() &&
                       unqualified.size() < kMaxNamesToVerify;
    if (may_be_temporary) unqualified.emplace_back(tokens.name_of(relation.name).view());
  } while (accept_next_relation(tokens));

  const bool is_temporary = may_be_temporary && unqualified.empty();
  reading.demands.require(is_temporary ? Access::kReadWrite : Access::kSchema, verb, object);
  if (may_be_temporary) reading.statement.only_if_temporary = std::move(unqualified);
}

}  // namespace pgtether::sql
