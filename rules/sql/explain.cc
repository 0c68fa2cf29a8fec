#include "rules/sql/explain.h"

#include <utility>

#include "rules/sql/calls.h"
#include "rules/sql/ddl.h"
#include "rules/sql/options.h"
#include "rules/sql/prepared.h"
#include "rules/sql/query.h"

namespace pgtether::sql {
namespace {

// A parenthesis can also open the query.
bool at_option_list(TokenStream tokens) { return tokens.accept('(') && !at_query(tokens); }

// Consumes the options, and returns whether they make the statement run.
bool take_options(TokenStream& tokens) {
  if (!at_option_list(tokens)) {
    const bool analyzes = tokens.accept_any("analyze", "analyse");
    tokens.accept("verbose");
    return analyzes;
  }
  return take_option_list(tokens, "analyze");
}

void read_explained(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  reading.command_start = tokens.offset();
  if (at_query(tokens)) {
    read_query(reading);
  } else if (tokens.accept("execute")) {
    read_execute(reading);
  } else if (tokens.accept("declare")) {
    read_declare(reading);
  } else if (tokens.accept("create")) {
    read_create(reading);
  } else if (tokens.accept("refresh")) {
    reading.demands.require(Access::kSchema, "REFRESH MATERIALIZED VIEW");
  } else {
    reading.demands.require(Access::kUnrestricted, "EXPLAIN ANALYZE");
  }
  read_calls(reading);
}

}  // namespace

void read_explain(Reading& reading) {
  const bool runs = take_options(reading.tokens);
  read_explained(reading);

  Statement explained = std::exchange(reading.statement, {});
  Statement& statement = reading.statement;
  statement.executes = std::move(explained.executes);
  statement.execution = runs ? Execution::kWraps : Execution::kExplains;
  statement.settings = explained.settings;
  statement.outlasts_discard = explained.outlasts_discard;
  statement.reads_only_catalogs = explained.reads_only_catalogs;
  if (runs) {
    statement.plannable = explained.plannable;
    statement.unfiltered_write = std::move(explained.unfiltered_write);
    if (explained.changes != Changes::kNone) statement.changes = Changes::kHidden;
    return;
  }
  reading.is_read = true;
  reading.demands.waive_command();
  // The arguments of EXECUTE are evaluated even so.
  if (statement.executes.empty()) reading.demands.waive_writing_calls();
}

}  // namespace pgtether::sql
