#include "rules/sql/routines.h"

#include "rules/sql/bodies.h"
#include "rules/sql/calls.h"
#include "rules/sql/settings.h"
#include "rules/sql/words.h"

namespace pgtether::sql {
namespace {

// Languages that cannot reach the operating system.
bool is_trusted(std::string_view language) {
  static const WordSet kNames("sql plpgsql plperl pltcl pllua plrust plv8");
  return kNames.contains(language);
}

// After the word LANGUAGE, which can also be the name of a parameter in a RETURN expression.
void check_language(Reading& reading) {
  const Token& language = reading.tokens.current();
  bool trusted = true;
  if (language.kind == TokenKind::kString) {
    trusted = is_trusted(plain_string(language).value_or(""));
  } else if (language.is_name() && !is_reserved(language)) {
    trusted = is_trusted(reading.tokens.name_of(language).view());
  }
  if (!trusted) reading.demands.require_unrestricted("code in an untrusted language");
}

// Each statement of the body ends with a semicolon and none starts with END. So the END that closes
// the body is the first word of a statement, where that of a CASE cannot be.
void read_atomic_body(Reading& reading) {
  while (!reading.tokens.accept("end")) {
    read_calls(reading);
    if (!reading.tokens.cross_semicolon()) return;
  }
}

void read_parenthesized_calls(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  std::size_t depth = 0;
  do {
    if (tokens.at('(')) ++depth;
    if (tokens.at(')')) --depth;
    read_past_token(reading);
  } while (depth > 0 && !tokens.done());
}

void read_routine_options(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  while (!tokens.done()) {
    if (tokens.at('(')) {
      read_parenthesized_calls(reading);
    } else if (tokens.accept("begin atomic")) {
      read_atomic_body(reading);
    } else if (tokens.at("language") && !tokens.following().is('(')) {
      tokens.take();
      check_language(reading);
    } else if (tokens.accept("set")) {
      read_routine_setting(reading);
    } else if (tokens.accept("as")) {
      check_quoted_body(reading);
    } else {
      read_past_token(reading);
    }
  }
}

}  // namespace

void read_create_routine(Reading& reading) {
  // Its calls will not show what it sets.
  reading.statement.outlasts_discard = true;
  TokenStream& tokens = reading.tokens;
  tokens.take_qualified_name();
  if (tokens.at('(')) read_parenthesized_calls(reading);
  // The type may be named "language".
  if (tokens.accept_any("returns setof", "returns")) tokens.take_qualified_name();
  read_routine_options(reading);
}

void read_alter_routine(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  // Under a new name, a denied function would pass.
  check_function(reading, tokens.name_of(tokens.take_qualified_name().name).view(),
                 Notation::kCall);
  while (tokens.skip_past("set")) read_routine_setting(reading);
}

void read_do(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  reading.demands.require(Access::kSchema, "DO");
  reading.statement.routine = Routine::kDoBlock;
  note_opaque_change(reading, "DO");
  while (!tokens.done()) {
    if (tokens.accept("language")) {
      check_language(reading);
    } else {
      check_quoted_body(reading);
    }
    tokens.take();
  }
}

}  // namespace pgtether::sql
